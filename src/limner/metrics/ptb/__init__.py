"""Captions as the official COCO scorer tokenises them: Penn Treebank style, lower case, no punctuation."""

from limner.metrics.ptb.tokenizer import tokenize, tokenize_all

__all__ = ["tokenize", "tokenize_all"]
