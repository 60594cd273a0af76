"""Comment moderation for high-volume news sites."""

import os

# These libraries read their switches when first imported, so this is the one place early enough.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# The matrices are small, and a pool of threads would spin against the encoder's.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
