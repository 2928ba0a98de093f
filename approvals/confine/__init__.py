"""The sandbox's launcher. It starts with every command, so it imports next to nothing.

Even `signal`, `socket`, `contextlib` and `pathlib` would each add several milliseconds.
"""
