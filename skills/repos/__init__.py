"""The repositories that the owner has registered: manifests, profiles and maps."""
