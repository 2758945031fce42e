"""Manual edits of an image's labels, group and fields."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from visword.errors import InputError
from visword.metadata.normalization import (
    Labels,
    normalize_field_name,
    normalize_labels,
    normalize_name,
    normalize_text,
    normalize_value,
)
from visword.metadata.provenance import (
    GROUP,
    LABEL,
    MANUAL_ORIGINS,
    MAX_FIELDS_PER_IMAGE,
    LayerKey,
    Origin,
    Provenance,
    Scope,
    Value,
    Values,
)


def normalize_values(
    labels: Labels | None = None, group: str | None = None, fields: Mapping[str, object] | None = None
) -> Values:
    """Validate `labels`, `group` and `fields`, and return those that are not None by name."""
    if fields and len(fields) > MAX_FIELDS_PER_IMAGE:
        raise InputError(f"{len(fields)} fields on one image exceed the limit of {MAX_FIELDS_PER_IMAGE}")
    values: Values = {} if labels is None else {LABEL: normalize_labels(labels)}
    if group is not None:
        values[GROUP] = normalize_name(GROUP, group)
    return values | {normalize_field_name(name): normalize_value(name, value) for name, value in (fields or {}).items()}


def normalize_named_value(name: str, value: object) -> Value:
    """Validate and return `value` of the normalized `name`, which may be `LABEL` or `GROUP`."""
    if name == LABEL:
        return normalize_labels(str(value))
    return normalize_name(GROUP, value) if name == GROUP else normalize_value(name, value)


@dataclass(frozen=True)
class Edit:
    """The `values` to assign, where an empty one removes, and labels to add to or remove from the current ones."""

    values: Values = field(default_factory=dict)
    added_labels: Sequence[str] = ()
    removed_labels: Sequence[str] = ()

    def apply(self, provenance: Provenance, scope: Scope) -> None:
        """Assign the values in `provenance` at `scope`. A frame's own value stays above its file's."""
        for name, value in self.values.items():
            set_manual_value(provenance, scope, name, value)
        if not (self.added_labels or self.removed_labels):
            return
        has_frame_labels = any(
            layer.scope == Scope.FRAME and values.get(LABEL) is not None for layer, values in provenance.layers.items()
        )
        removed = set(map(normalize_text, self.removed_labels))
        for label_scope in [Scope.FRAME, scope] if has_frame_labels else [scope]:
            current = provenance.resolve_values(include_frame_scope=label_scope == Scope.FRAME).get(LABEL, [])
            assert isinstance(current, list)
            kept = [label for label in current if normalize_text(label) not in removed]
            labels = normalize_labels([*kept, *self.added_labels])
            if labels != current or self.added_labels:
                set_manual_value(provenance, label_scope, LABEL, labels)


def set_manual_value(provenance: Provenance, scope: Scope, name: str, value: Value) -> None:
    """Set `name` to `value` at `scope` in `provenance`, in place of the earlier manual value of that frame or file."""
    for layer in list(provenance.layers):
        if layer.origin in MANUAL_ORIGINS and (layer.scope == Scope.FRAME) == (scope == Scope.FRAME):
            provenance.set_value(layer, name, None)
    provenance.set_value(LayerKey(Origin.MANUAL, scope), name, value)
