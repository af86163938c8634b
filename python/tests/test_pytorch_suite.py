"""PyTorch's own tests of a backend, which it ships with no runner."""

import multiprocessing
import os
import sys
import types
import unittest

os.environ |= {"BACKEND": "muster", "WORLD_SIZE": "8"}  # With fewer, it skips its tests of subgroups.
# The suite only inherits from this package, which conda-forge lacks.
sys.modules["expecttest"] = types.SimpleNamespace(TestCase=unittest.TestCase, ACCEPT=False)

from torch.testing._internal.common_distributed import DistTestCases

for feature in ("plugin", "ddp", "subgroup"):
    DistTestCases.backend_feature[feature].add("muster")

from torch.testing._internal.distributed import distributed_test


class TestMuster(distributed_test.TestDistBackend, distributed_test.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        self._start_processes(multiprocessing.get_context("fork").Process)  # Spawning would import torch anew for each.
