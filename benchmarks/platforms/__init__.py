"""The main jobs on Windows under Wine, and on 64-bit ARM under QEMU: `make platforms`."""
