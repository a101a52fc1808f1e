"""The section on `analysis.apply_probe`: its table, and the transcripts of any tokens."""

from ..record import Record
from .transcripts import of_probes

RECORD = Record(order=180, transcripts=of_probes)
