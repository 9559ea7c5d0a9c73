"""The ARM Linux ABIs, and what it takes to build and to emulate code for each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Abi:
    triple: str  # The GNU cross-compiler's prefix.
    debian_name: str
    emulator: str
    loader: str  # The dynamic linker's path from the root.
    has_zig: bool = True

    @property
    def compiler(self) -> str:
        return f"{self.triple}-g++"

    @property
    def compiler_package(self) -> str:
        return f"g++-{self.triple}"

    @property
    def libc_package(self) -> str:
        return f"libc6-{self.debian_name}-cross"


HARD_FLOAT = Abi("arm-linux-gnueabihf", "armhf", "qemu-arm", "lib/ld-linux-armhf.so.3")
SOFTFP = Abi("arm-linux-gnueabi", "armel", "qemu-arm", "lib/ld-linux.so.3", has_zig=False)
ARM64 = Abi("aarch64-linux-gnu", "arm64", "qemu-aarch64", "lib/ld-linux-aarch64.so.1")
