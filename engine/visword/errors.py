"""Exception types. Each message names the object, the cause and the next step."""


class ViswordError(Exception):
    """Base class of the errors that a user can act on."""


class InputError(ViswordError, ValueError):
    """An argument, option or file is invalid."""


class NotFoundError(ViswordError, LookupError):
    """The collection or image does not exist."""


class UnavailableError(ViswordError):
    """Solr cannot return a complete response now. A retry may succeed."""


class ImageError(InputError):
    """The file `name` cannot be decoded as an image, for `reason`."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.name = name
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


class SkippedImageError(ImageError):
    """The file is valid, but is never indexed, such as a slide's label."""
