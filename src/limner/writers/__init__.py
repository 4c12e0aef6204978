"""What drafts captions: a network, a fine-tune, and a vision-language model that is asked for detail."""
