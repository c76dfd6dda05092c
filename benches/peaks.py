"""The memory of a running Picket command."""

from pathlib import Path


def note_peaks(pid: int, peaks: dict[int, int]) -> None:
    """Keeps the highest resident memory, in kB, of a process and of each of its sandboxes."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        peaks[pid] = int(status.split("VmHWM:")[1].split()[0])
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                # Until it runs its own program, a child shows its parent's memory.
                if b"--sandbox-child" in Path(f"/proc/{child}/cmdline").read_bytes():
                    note_peaks(int(child), peaks)
    except (OSError, IndexError):
        pass  # It has just ended.
