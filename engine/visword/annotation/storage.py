"""The annotator as an attachment of its collection."""

import numpy as np
import safetensors.numpy

from visword.annotation.annotator import Annotator, FittedAnnotator
from visword.solr.documents import Attachment
from visword.solr.index import Index

ATTACHMENT_ID = "annotator"


def save_annotator(index: Index, fitted: FittedAnnotator) -> None:
    """Store `fitted` in `index`, and commit."""
    arrays = safetensors.numpy.save({key: np.ascontiguousarray(array) for key, array in fitted.parameters.items()})
    index.writer.write_attachments([Attachment(ATTACHMENT_ID, fitted.annotator.model_dump_json(), arrays)])
    index.writer.commit()


def load_annotator(index: Index) -> FittedAnnotator | None:
    """Return the annotator stored in `index`, if there is one."""
    if not (attachment := index.reader.load_attachment(ATTACHMENT_ID)):
        return None
    return FittedAnnotator(Annotator.model_validate_json(attachment.text), safetensors.numpy.load(attachment.arrays))


def delete_annotator(index: Index) -> bool:
    """Delete the annotator of `index`, and return whether `learn` had fitted it."""
    stored = load_annotator(index)
    index.writer.delete_attachment(ATTACHMENT_ID)
    index.writer.commit()
    return bool(stored and stored.annotator.is_learned)
