"""Learning from sentences alone: each sentence's own scene words stand in for its photo."""

from collections.abc import Sequence

from threem.config import Config
from threem.data import Row
from threem.errors import DataError
from threem.features.photo_features import PhotoFeatures
from threem.models.vlm.scene_words import SceneWords
from threem.pretrained.smolvlm import open_smolvlm

MOST_WORDS = 8


class WordFeatures:
    """`rows` are the given ones, each with a made-up photo of its own."""

    def __init__(self, rows: Sequence[Row], config: Config) -> None:
        base = open_smolvlm(config.features)
        scene = SceneWords(base.subwords, base.embeddings())
        self.rows = [row._replace(image=str(at)) for at, row in enumerate(rows)]
        self._words = [scene.of(row.caption, MOST_WORDS) for row in rows]
        counts = sorted(count for row in rows if (count := scene.count(row.caption)))
        if 10 * len(counts) < len(rows):
            raise DataError(
                "Hardly any of these sentences name something that a photo could show, so they cannot teach how to "
                "speak of one. Learning from sentences alone needs English ones about people, places or things."
            )
        # A photo gets no more words than most sentences hold, so that a voice that remarks is not made to list.
        self.usual = min(max(2, counts[len(counts) * 3 // 4]), MOST_WORDS)

    def __getitem__(self, image: str) -> PhotoFeatures:
        return PhotoFeatures(scene=" ".join(self._words[int(image)]))
