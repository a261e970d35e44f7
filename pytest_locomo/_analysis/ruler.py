"""The settings that a score depends on, and how two sets of them differ."""

from collections.abc import Iterable, Mapping
from typing import Any

from .._inputs.dataset import Dataset

Ruler = dict[str, Any]


def dataset_ruler(dataset: Dataset) -> Ruler:
    return {
        "dataset": dataset.name,
        "dataset_sha256": dataset.sha256,
        "dataset_fingerprint": dataset.fingerprint,
    }


def differences(
    first: Mapping[str, Any], second: Mapping[str, Any], keys: Iterable[str] | None = None
) -> list[str]:
    """As "top_k (10 against 5)", going into options and other nested settings."""
    found = []
    for key in dict.fromkeys([*first, *second]) if keys is None else keys:
        one, other = first.get(key), second.get(key)
        if isinstance(one, dict) and isinstance(other, dict):
            found += [f"{key}.{inner}" for inner in differences(one, other)]
        elif one != other:
            found.append(f"{key} ({spell(one)} against {spell(other)})")
    return found


def spell(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{k}={spell(v)}" for k, v in value.items() if v is not None) or "none"
    if isinstance(value, list):
        return ", ".join(map(spell, value)) or "none"
    return "none" if value is None else str(value)
