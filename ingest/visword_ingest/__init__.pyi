from .experiment import evaluate as evaluate
from .experiment import evaluate_annotation as evaluate_annotation
from .job import ingest as ingest
from .reextraction import rebuild as rebuild
from .report import Report as Report
