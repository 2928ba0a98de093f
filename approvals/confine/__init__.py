"""The sandbox's launcher. It starts with every command, so it imports next to nothing."""
