"""The kernel: ops and events, the journal, the loop and the model client."""
