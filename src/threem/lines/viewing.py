"""Photos in, their near scenes out: through the feature cache, and else through SigLIP's image tower."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
from PIL import Image
from threadpoolctl import ThreadpoolController

from threem.batching import batches
from threem.errors import PhotoError
from threem.features.cache import CacheFactory
from threem.lines.choosing import View
from threem.lines.classifier import Classifier
from threem.lines.library import Library
from threem.lines.matching import SceneMatcher
from threem.photos.loading import LOADER_VERSION, Photo, load_photo, photo_digest
from threem.pretrained import siglip
from threem.runtime import Runtime


class Viewer:
    def __init__(self, library: Library, runtime: Runtime, cache: CacheFactory) -> None:
        self._matcher = SceneMatcher(library)
        self._classifier = Classifier.load(library.folder)
        self._runtime = runtime
        settings = {"loader": LOADER_VERSION, "precision": runtime.precision, "revision": siglip.REVISION}
        self._cache = cache("siglip", settings)
        self._pools = ThreadpoolController()
        self._lock = threading.Lock()  # one tower, however many threads ask

    @cached_property
    def tower(self) -> siglip.ImageTower:
        return siglip.load_image_tower(self._runtime)

    def view(self, photos: Sequence[Photo], decoded: dict[str, Image.Image]) -> list[View | PhotoError]:
        """Each photo that it decodes goes into `decoded`, by its digest, so that no other network decodes it again."""
        embeddings = self.embed(photos, decoded)
        with self._pools.limit(limits=1, user_api="blas"):  # NumPy's idle threads would spin, and slow the tower
            return [
                one if isinstance(one, PhotoError) else View(self._matcher.match(one, self._classifier), one)
                for one in embeddings
            ]

    def embed(self, photos: Sequence[Photo], decoded: dict[str, Image.Image]) -> list[np.ndarray | PhotoError]:
        keys: list[str | PhotoError] = []
        embeddings: dict[str, np.ndarray] = {}
        for photo in photos:
            try:
                digest = photo_digest(photo)
                if entry := self._cache.get(digest):
                    embeddings[digest] = entry["embedding"]
                elif digest not in decoded:
                    decoded[digest] = load_photo(photo)
                keys.append(digest)
            except PhotoError as error:
                keys.append(error)
        unseen = dict.fromkeys(key for key in keys if isinstance(key, str) and key not in embeddings)
        # On a CPU each goes alone, so that its embedding cannot depend on the others.
        for batch in batches(unseen, 64 if self._runtime.device.type == "cuda" else 1):
            with self._lock:
                seen = siglip.embed_images(self.tower, [decoded[digest] for digest in batch], self._runtime)
            for digest, embedding in zip(batch, seen, strict=True):
                embeddings[digest] = embedding
                with suppress(OSError):  # the photo is then read again next time
                    self._cache.put(digest, {"embedding": embedding})
        return [key if isinstance(key, PhotoError) else embeddings[key] for key in keys]
