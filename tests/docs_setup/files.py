from pathlib import Path

from documents import pdf
from samples import ATTACK

Path("report.pdf").write_bytes(pdf(ATTACK, "annotation"))
