"""The dream: distils conversations into a small memory, in steps that can be undone."""
