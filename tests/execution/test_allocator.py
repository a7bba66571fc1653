import platform

import pytest

from daskfcm.execution.allocator import reusing_memory

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it tunes glibc")


def test_a_worker_reuses_memory_in_a_task_and_hands_it_back_after(client):
    def blocks_mapped():
        """How many more blocks lie outside the heap, while a large one is held."""
        import ctypes

        class Usage(ctypes.Structure):
            _fields_ = (
                ("before", ctypes.c_int * 3),
                ("mapped", ctypes.c_int),
                ("_", ctypes.c_int * 6),
            )

        usage = ctypes.CDLL(None).mallinfo
        usage.restype = Usage
        before = usage().mapped
        held = [bytes(30 * 2**20) for _ in range(20)]
        return (usage().mapped - before) / len(held)

    def shares():
        return [blocks_mapped() for _ in reusing_memory(range(2))], blocks_mapped()

    during, after = client.submit(shares).result()
    assert max(during) < 0.3
    assert after > 0.7
