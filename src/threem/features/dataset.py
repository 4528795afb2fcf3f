"""The features of a data set's photos: from files made elsewhere, from the cache, or made now."""

import hashlib
import logging
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from threem import progress
from threem.config import Config
from threem.data import Dataset, Row
from threem.data.locate import require_photos
from threem.errors import DataError, PhotoError, first_few
from threem.features.cache import check_cache_writable
from threem.features.dense_files import read_dense_captions
from threem.features.digests import Digests
from threem.features.extractor import Extractor
from threem.features.feature_files import FeatureFiles, load_features
from threem.features.photo_features import PhotoFeatures
from threem.files import StrPath
from threem.runtime import Runtime

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PrecomputedFeatures:
    features: StrPath | Sequence[StrPath] | None = None
    dense_captions: StrPath | None = None


class DatasetFeatures:
    """Making one finds every photo or file, and does no long work. `prepare` does that."""

    def __init__(
        self, data: Dataset, rows: list[Row], config: Config, runtime: Runtime, given: PrecomputedFeatures
    ) -> None:
        features = given.features if config.model.use_visual else None
        dense_captions = given.dense_captions if config.model.use_text else None
        visual = config.model.use_visual and not features
        text = config.model.use_text and not dense_captions
        self._data = data.path
        self.skipped: list[str] = []
        self._paths: dict[str, Path] = {}
        if visual or text:
            self._paths, self.skipped = require_photos(data, rows)
            rows = [row for row in rows if row.image in self._paths]
        ids = {row.image: row.image_id for row in rows}
        self.images = list(ids)
        self._dense = read_dense_captions(dense_captions, ids) if dense_captions else {}
        self._files = _find_files(features, rows) if features else {}
        self._extractor = Extractor(config, runtime, visual=visual, text=text)
        self.config = config.but(features=self._extractor.config)
        self._digests: dict[str, str] = {}

    def prepare(self, share: slice | None = None) -> None:
        """Fill the cache. A photo that cannot be read is named, and moves from `images` to `skipped`."""
        lacking = []
        digests = Digests(self._data)
        paths = [(image, self._paths[image]) for image in self.images if self._paths][share or slice(None)]
        for done, (image, path) in enumerate(paths, 1):
            try:
                self._digests[image] = digests.of(image, path)
                if not self._extractor.has(self._digests[image]):
                    lacking.append(image)
            except PhotoError as error:
                self._skip(image, error)
            progress.report("Checking the cache", done, len(paths))
        digests.save()
        if lacking:
            check_cache_writable()
            log.info(
                "Extracting features of %s photos; %s are cached.", len(lacking), len(self._digests) - len(lacking)
            )
            progress.report("Extracting", 0, len(lacking))
        for start in range(0, len(lacking), self._extractor.batch):
            batch = lacking[start : start + self._extractor.batch]
            for image, result in zip(batch, self._extractor.extract([self._paths[one] for one in batch]), strict=True):
                if isinstance(result, PhotoError):
                    self._skip(image, result)
                elif not self._extractor.has(self._digests[image]):
                    raise OSError(
                        "The feature cache does not keep what is written to it. Is its disk full? What it holds is "
                        "kept: make room, or move it with THREEM_CACHE, and run the same command again."
                    )
            progress.report("Extracting", start + len(batch), len(lacking))
        if share is None:
            self._extractor.unload()
        skipped = set(self.skipped)
        self.images = [image for image in self.images if image not in skipped]
        if not self.images:
            raise DataError("None of the photos could be read.")

    def usable(self, rows: list[Row]) -> list[Row]:
        """The rows whose photos have features."""
        images = set(self.images)
        return [row for row in rows if row.image in images]

    def __getitem__(self, image: str) -> PhotoFeatures:
        features = PhotoFeatures()
        if self._paths:  # the entry may have been damaged or cleared since `prepare`
            made = self._extractor.cached(self._digests[image]) or self._extractor.extract([self._paths[image]])[0]
            if isinstance(made, PhotoError):
                raise made
            features = made
        if self._files:
            features = replace(load_features(self._files[image]), dense=features.dense)
        return replace(features, dense=self._dense[image]) if self._dense else features

    def fingerprint(self) -> str:
        """A hash of every photo and file's content. It also refuses files that disagree in shape."""
        digest = hashlib.sha256()
        shapes = {}
        for image in self.images:
            digest.update(repr((self._digests.get(image), self._dense.get(image))).encode())
            if self._files:
                features = load_features(self._files[image])
                digest.update(str(zlib.crc32(features.pooled.tobytes() + features.grid.tobytes())).encode())
                shapes[features.pooled.shape, features.grid.shape] = image
        if len(shapes) > 1:
            raise DataError(f"--features: the shapes differ: {first_few(f'{v} has {k}' for k, v in shapes.items())}.")
        return digest.hexdigest()[:16]

    def _skip(self, image: str, error: PhotoError) -> None:
        log.warning("%s Skipped.", error)
        self.skipped.append(image)


def _find_files(folders: StrPath | Sequence[StrPath], rows: list[Row]) -> dict[str, list[Path]]:
    files = FeatureFiles([folders] if isinstance(folders, str | os.PathLike) else folders)
    found = {}
    for row in rows:
        path = PurePosixPath(row.image)
        found[row.image] = files.find([path.name, path.stem, *([] if row.image_id is None else [str(row.image_id)])])
    if missing := [image for image, paths in found.items() if not paths]:
        raise DataError(f"--features has no file for {len(missing):,} photos: {first_few(missing)}.")
    if len({paths[0] for paths in found.values()}) < len(found):
        raise DataError("--features goes by a photo's file name, and some photos in different folders share one.")
    return found
