"""`device="cuda:N"`, against stand-ins for CUDA's library and for NVIDIA's OpenCL devices."""

import ctypes
from types import SimpleNamespace

import pytest

import vp9gpu
from vp9gpu._opencl import discovery

#: By CUDA's numbers: the domain, bus and device. OpenCL lacks the last.
ADDRESSES = [(0, 9, 0), (1, 9, 0), (0, 0, 5), (0, 0, 4), (0, 7, 0)]


class Cuda:
    def cuInit(self, flags):
        return 0

    def cuDeviceGet(self, card, ordinal):
        card._obj.value = 100 + ordinal
        return 0 if ordinal < len(ADDRESSES) else 101

    def cuDeviceGetAttribute(self, value, attribute, card):
        value._obj.value = ADDRESSES[card.value - 100][(50, 33, 34).index(attribute)]
        return 0


@pytest.fixture
def cards(monkeypatch):
    platform = SimpleNamespace(name="NVIDIA CUDA")
    handles = [SimpleNamespace(extensions="", platform=platform)] + [
        SimpleNamespace(
            extensions="cl_khr_icd cl_nv_device_attribute_query",
            platform=platform,
            pci_domain_id_nv=domain,
            pci_bus_id_nv=bus,
            pci_slot_id_nv=device << 3,
        )
        for domain, bus, device in ADDRESSES[-2::-1]
    ]
    found = {vp9gpu.Device(n, "", "", "", "", True, 1, 1): each for n, each in enumerate(handles)}
    monkeypatch.setattr(discovery, "_handles", lambda: found)
    monkeypatch.setattr(ctypes, "CDLL", lambda name: Cuda())


def test_the_card_is_found_by_its_address_in_any_order(cards):
    assert [discovery.candidates(f"cuda:{n}", True)[0].index for n in range(4)] == [4, 3, 2, 1]


@pytest.mark.parametrize(
    ("name", "message"),
    [("cuda:4", "no card at its PCI address, 0000:07:00"), ("cuda:5", "CUDA has no such card")],
)
def test_a_missing_card_is_named(cards, name, message):
    with pytest.raises(vp9gpu.DeviceError, match=message):
        discovery.choose(name, False)


def test_no_other_device_stands_in():
    with pytest.raises(vp9gpu.DeviceError, match="device is 'cuda:999', but"):
        vp9gpu.Encoder(vp9gpu.Config(width=8, height=8, device="cuda:999"))
