"""TFRecord files that others wrote, which are read in place from a folder beside the checkout."""

import json
from pathlib import Path

PUBLIC = Path(__file__).resolve().parents[3] / "shared" / "records"
MANIFEST = PUBLIC / "manifest.json"
ENTRIES = json.loads(MANIFEST.read_text())["files"] if MANIFEST.exists() else []
