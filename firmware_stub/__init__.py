"""The plant's side of the protocol in C, and launchers that run its example on emulated boards."""
