"""Pretrained models for the tests."""

import os

import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError


def downloaded(repository, name):
    """Only a machine that is offline skips, and never in CI. A wrong name is a failure."""
    try:
        return hf_hub_download(repository, name)
    except LocalEntryNotFoundError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"cannot reach {repository}: {error}")
