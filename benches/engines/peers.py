"""The peers, and how each is started in its own Python environment."""

import os
import pickle
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from engines.results import Result
from engines.workloads import ROOT, Workload

PATIENCE = 1800


@dataclass(frozen=True)
class Peer:
    # Its module is `with_` and this.
    key: str
    name: str
    environment: str = "requirements"
    # It compiles on its first run, and is then fast enough for several runs and for large sweeps.
    compiles: bool = False
    fills_at_open: bool = True

    def run(self, environments: Path, cache: Path, workload: Workload, warm_runs: int = 0) -> Result:
        python = environments.absolute() / self.environment / "bin" / "python"
        # Idle threads of NumPy's would spin, and count as its CPU time.
        env = os.environ | {"NUMBA_CACHE_DIR": str(cache / self.key), "OPENBLAS_NUM_THREADS": "1"}
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(pickle.dumps((self.key, workload, warm_runs)))
            command = [str(python), "-m", "engines.worker", file.name]
            subprocess.run(command, cwd=ROOT / "benches", env=env, check=True, timeout=PATIENCE)
            result: Result = pickle.loads(Path(file.name).read_bytes())
        return result


BACKTRADER = Peer("backtrader", "backtrader")
PEERS = [
    Peer("vectorbt", "vectorbt", "requirements-vectorbt", compiles=True),
    Peer("vectorbt_tuned", "vectorbt, tuned", "requirements-vectorbt", compiles=True),
    BACKTRADER,
    Peer("nautilus", "NautilusTrader", fills_at_open=False),
]
