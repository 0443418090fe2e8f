"""A conformance and wiring check for any plant. `still` and `moving` observe; the other modules judge."""
