"""Setting up, checking, moving in and keeping safe: what the owner does around the bot."""
