"""Frozen descriptions, and the hashes that name them."""

import hashlib
import json
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field

Fraction = Annotated[float, Field(ge=0, lt=1)]
Option = bool | int | float | str | None


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]


def derive_seed(seed: int, *purpose: str | int) -> int:
    """A seed for one purpose, so that no random stream can disturb another."""
    return int(digest(seed, *purpose), 16)


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    def digest(self) -> str:
        # A field added later, with a default that keeps today's behaviour, leaves stored hashes valid.
        return digest(self.model_dump(mode="json", exclude_defaults=True))

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)
