"""The part of a network that reads a picture's best concepts, and can copy their names into a caption."""

import torch
from torch import Tensor, nn

from limner.config import PAD, TransformerConfig
from limner.networks import layers
from limner.networks.layers import CaptionNetwork, KeyValue, Memory


class ConceptPointer(nn.Module):
    """Reads the best concepts as further features, and gives each two tokens: its singular and its plural."""

    def __init__(self, embedding_width: int, config: TransformerConfig) -> None:
        super().__init__()
        self.meaning = nn.Linear(embedding_width, config.width)
        self.standing = nn.Linear(2, config.width)
        self.mix = layers.FeedForward(config)
        self.norm = nn.LayerNorm(config.width)
        self.keys_and_embeddings = nn.Linear(config.width, 4 * config.width)
        self.query = nn.Sequential(nn.LayerNorm(config.width), nn.Linear(config.width, config.width))

    def forward(self, concepts: Tensor) -> Tensor:
        """Turn each concept's embedding and logit into a feature, as [items, concepts, width]."""
        shares = concepts[..., -1].log_softmax(dim=-1)
        standing = torch.stack([4 * shares.exp(), shares.clamp(min=-6) / 2], dim=-1)
        return self.norm(self.mix(self.meaning(concepts[..., :-1]) + self.standing(standing)))

    def tokens(self, concepts: Tensor) -> KeyValue:
        """Return the copy tokens' keys and embeddings, each [items, 1, 2 * concepts, width]."""
        both = self.keys_and_embeddings(concepts).reshape(concepts.shape[0], 1, -1, 2 * concepts.shape[-1])
        keys, embeddings = both.chunk(2, dim=-1)
        return keys, embeddings

    def embed(self, words: Tensor, vocabulary: layers.Vocabulary, tokens: KeyValue) -> Tensor:
        """Embed [sequences, length] tokens, of which those beyond the vocabulary are copy tokens."""
        places = words - len(vocabulary.table)
        embeddings = tokens[1][:, 0]
        chosen = places[..., None] == torch.arange(embeddings.shape[1], device=places.device)
        copied = layers.group_by_item(chosen.to(embeddings.dtype), tokens) @ embeddings
        # A copy token starts from the embedding of PAD, which no word has.
        return vocabulary.embed(words.masked_fill(places >= 0, PAD)) + copied.reshape(*places.shape, -1)

    def logits(self, words: Tensor, tokens: KeyValue) -> Tensor:  # [sequences, length, 2 * concepts]
        scores = layers.group_by_item(self.query(words), tokens) @ tokens[0][:, 0].transpose(-1, -2)
        return scores.reshape(*words.shape[:2], -1) / self.norm.normalized_shape[0] ** 0.5


class PointerNetwork(CaptionNetwork):
    """A network that may have a pointer. If so, the last part of its memory holds the copy tokens."""

    vocabulary: layers.Vocabulary
    pointer: ConceptPointer | None

    def embed_words(self, tokens: Tensor, memory: Memory) -> Tensor:
        if self.pointer:
            return self.pointer.embed(tokens, self.vocabulary, memory[-1])
        return self.vocabulary.embed(tokens)

    def word_logits(self, words: Tensor, memory: Memory) -> Tensor:
        logits = self.vocabulary.logits(words)
        return torch.cat([logits, self.pointer.logits(words, memory[-1])], dim=-1) if self.pointer else logits
