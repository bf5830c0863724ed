"""CUDA tensors through torch.multiprocessing."""

import pickle
from multiprocessing.reduction import ForkingPickler

import pytest

pytest.importorskip("torch.cuda")
import sluice
import torch
import torch.multiprocessing
from proof import MIB, filled, keep_busy, take

pytestmark = pytest.mark.gpu


def add_one_to_each(connection):
    torch.cuda.init()
    connection.send(torch.cuda.get_allocator_backend())
    while (tensor := connection.recv()) is not None:
        first = int(tensor[0])
        tensor.add_(1)
        del tensor
        connection.send(first)


class Receiver:
    def __init__(self):
        context = torch.multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=add_one_to_each, args=(theirs,), daemon=True)
        self.process.start()
        theirs.close()
        self.backend = self.connection.recv()

    def add_one(self, tensor):
        self.connection.send(tensor)
        return self.connection.recv()

    def finish(self):
        self.connection.send(None)
        self.process.join()
        assert self.process.exitcode == 0


def share_both_ways(receiver):
    for size in (100, 40 * MIB + 512):
        neighbour, tensor = take(size).fill_(7), take(size)
        keep_busy()
        assert receiver.add_one(tensor.fill_(1)) == 1
        assert receiver.add_one(tensor[size // 2 :]) == 2
        filled(tensor[: size // 2], 2)
        filled(tensor[size // 2 :], 3)
        filled(neighbour, 7)
    del neighbour, tensor
    torch.cuda.ipc_collect()
    assert sluice.stats().in_use == 0
    receiver.finish()


def test_a_spawned_process_shares_a_tensor():
    receiver = Receiver()
    assert receiver.backend == "sluice"
    share_both_ways(receiver)


def test_the_receiver_need_not_be_on_sluice(monkeypatch):
    monkeypatch.setenv("SLUICE", "off")
    receiver = Receiver()
    assert receiver.backend == "native"
    share_both_ways(receiver)


@pytest.mark.process("plain", env={"SLUICE": "backend=plain"})
def test_the_plain_back_end_shares_by_classic_ipc():
    share_both_ways(Receiver())


# Such a limit makes pages of 2 MiB, so their descriptors take more than one message.
@pytest.mark.process("limited", env={"SLUICE": "limit=768MiB"}, install=False)
def test_a_sent_tensor_is_collected_before_running_out():
    sluice.install()
    receiver = Receiver()
    sent = bytes(ForkingPickler.dumps(take(600 * MIB).fill_(1)))
    assert sluice.stats().in_use == 600 * MIB
    receiver.connection.send_bytes(sent)
    assert receiver.connection.recv() == 1
    take(600 * MIB)
    assert torch.cuda.memory_stats()["num_alloc_retries"] == 1
    receiver.finish()


def test_only_what_was_sent_can_be_asked_for():
    sent, private = take(MIB), take(MIB)
    device, handle, *rest = pickle.loads(pickle.dumps(sent.untyped_storage()._share_cuda_()))
    forged = handle[:-8] + private.data_ptr().to_bytes(8, "little")
    with pytest.raises(sluice.Error, match="did not send that tensor"):
        torch.UntypedStorage._new_shared_cuda(device, forged, *rest)
