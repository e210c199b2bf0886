"""What a long story holds outside one of its blocks. With it, the critic trains knowing the whole cast."""

from cachetools import LRUCache

from tdvae_stories.lm.backbone import Backbone
from tdvae_stories.lm.tokens import running_tokens
from tdvae_stories.models.critic.cues import Elsewhere, name_spans
from tdvae_stories.models.critic.head import Critic
from tdvae_stories.training.corpus import Corpus

_BLOCKS_KEPT = 4096


class Books:
    """Reads the names and tokens of a corpus's blocks, and remembers the latest."""

    def __init__(self, backbone: Backbone, critic: Critic) -> None:
        self._backbone = backbone
        self._critic = critic
        self._blocks: LRUCache[object, Elsewhere] = LRUCache(_BLOCKS_KEPT)

    def around(self, corpus: Corpus, row: int) -> tuple[Elsewhere, Elsewhere]:
        """Return what the story has before the block at `row`, and after it."""
        rows = corpus.story_rows(row)
        return self._contents(corpus, range(rows.start, row)), self._contents(corpus, range(row + 1, rows.stop))

    def _contents(self, corpus: Corpus, rows: range) -> Elsewhere:
        parts = [self._block(corpus, row) for row in rows]
        return Elsewhere(set().union(*(part.tokens for part in parts)), [name for part in parts for name in part.names])

    def _block(self, corpus: Corpus, row: int) -> Elsewhere:
        if (corpus.path, row) not in self._blocks:
            tokens = running_tokens(self._backbone.tokenizer, corpus[row].sentences)
            names = [tuple(tokens[start:end]) for start, end in name_spans(tokens, self._critic.word_classes[tokens])]
            self._blocks[corpus.path, row] = Elsewhere(set(tokens), names)
        return self._blocks[corpus.path, row]
