"""What Limner keeps on disk: model folders, tokenizers and caches."""
