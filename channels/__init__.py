"""Where people talk: platform input becomes ops, events become messages and cards."""
