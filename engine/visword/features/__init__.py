"""Feature extraction: from pixels to local and global descriptors."""
