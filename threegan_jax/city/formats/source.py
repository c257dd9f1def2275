"""What every reader receives: a model file, and the settings that the file does not state."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from threegan_jax.city.references import InputDirectory
from threegan_jax.errors import InputError

_PHOTO_THEME = re.compile("rgb|photo|foto|visual|aerial", re.IGNORECASE)
_ANALYSIS_THEME = re.compile("solar|radia|potential|yield|therm|infrared|heat|energ|noise", re.IGNORECASE)


@dataclass(frozen=True)
class ModelSource:
    directory: InputDirectory
    path: Path  # relative to `directory`
    format: str  # a key of `formats.READERS`
    up: str | None = None  # overrides the up axis of OBJ and glTF
    unit: float = 1.0  # metres per coordinate unit
    theme: str | None = None  # the appearance theme of CityGML and CityJSON
    tile_transforms: tuple[np.ndarray, ...] = ()  # (4, 4) for each tile that has this file as content

    @property
    def file(self) -> Path:
        return self.directory.root / self.path

    def select_themes(self, themes: Collection[str]) -> set[str]:
        """Returns the names among `themes` whose walls are cleaned: `theme`, or by default photographs."""
        if self.theme is None:
            photos = {name for name in themes if _PHOTO_THEME.search(name)}
            return {name for name in photos or themes if not _ANALYSIS_THEME.search(name)}
        if themes and self.theme not in themes:
            raise InputError(f"it has no theme {self.theme!r}; choose from {', '.join(sorted(themes))}")
        return {self.theme}
