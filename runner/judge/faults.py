"""Errors that come from the host, and so say nothing about the bug."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from runner.judge.signatures.normalise import shorten
from runner.redact import scrub

_LONGEST_QUOTE = 200


@dataclass(frozen=True)
class Fault:
    name: str
    wordings: tuple[str, ...]
    retry: bool = True  # another try, or another host, may do better

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(self.wordings), re.IGNORECASE)


@dataclass(frozen=True)
class Sighting:
    fault: Fault
    line: str

    @property
    def reason(self) -> str:
        return f"{self.fault.name}: {quote(self.line)}"


def _fault(name: str, *patterns: str, retry: bool = True) -> Fault:
    return Fault(name, patterns, retry)


HARDWARE = _fault(
    "faulty GPU",
    r"uncorrectable (?:ECC|NVLink) error",
    r"CUDA_ERROR_(?:ECC|NVLINK)_UNCORRECTABLE|cudaError(?:ECC|Nvlink)Uncorrectable",
    r"fallen off the bus|GPU is lost",
    r"Unable to determine the device handle for GPU",
    # The other Xids are an application's own errors on a healthy GPU.
    r"Xid \(PCI:[\w:.]+\): (?:48|63|64|74|79|92|94|95|119|120)\b",
)
DRIVER = _fault(
    "broken NVIDIA driver",
    r"driver/library version mismatch|NVMLError_LibRmVersionMismatch|NVRM: API mismatch",
    r"Failed to initialize NVML",
    r"forward compatibility was attempted on non supported HW",
    r"unsupported display driver / cuda driver combination",
    r"system not yet initialized",
    r"NVIDIA-SMI has failed",
    r"CUDA-capable devices?(?:\(s\))? (?:is/are|are|is) busy or unavailable",
)
OLD_DRIVER = _fault(
    "NVIDIA driver too old",
    r"NVIDIA driver on your system is too old",
    r"driver version is insufficient for CUDA runtime|cudaErrorInsufficientDriver",
    r"PTX was compiled with an unsupported toolchain",
    r"unsatisfied condition: cuda>=|nvidia-container-cli: requirement error",
)
ENGINE = _fault(
    "container did not start",
    r"could not select device driver",
    r"unresolvable CDI devices|failed to discover GPU vendor from CDI|no known GPU vendor found",
    r"OCI runtime (?:create|start) failed|nvidia-container-cli: ",
    r"docker: Error response from daemon|Cannot connect to the Docker daemon",
)
NO_GPU = _fault(
    "no usable GPU",
    r"no CUDA-capable device is detected|CUDA_ERROR_NO_DEVICE|cudaErrorNoDevice",
    r"Found no NVIDIA driver on your system|No CUDA GPUs are available",
    r"failed call to cuInit",
)
CPU_BUILD = _fault("no usable GPU", r"Torch not compiled with CUDA enabled", retry=False)
_COMPILER = r"(?:[\w/-]{0,80}[/-])?(?:g?cc|[gc]\+\+)"
NO_COMPILER = _fault(
    "no C compiler or Python headers (install g++ and python3-dev; in a container, with `apt`)",
    r"Failed to find C compiler|No working C\+\+ compiler found|InvalidCxxCompiler",
    r"Compiler: \S+ is not found|fatal error: (?:Python|stdlib)\.h: No such file",
    rf"No such file or directory: '{_COMPILER}'|command '{_COMPILER}' failed: No such file",
    retry=False,
)
DISK = _fault(
    "disk full",
    r"No space left on device|Disk quota exceeded|not enough space on the disk",
    r"You don't have enough free space in",
)
GPU_MEMORY = _fault(
    "out of GPU memory",
    r"(?:CUDA|HIP)(?: error:| failure)?(?: \d+)? '?out of memory|cuda runtime error \(2\)",
    r"CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation|\[CUDA\]: out of memory",
    r"CU[A-Z]+_(?:STATUS_)?ALLOC_FAILED|CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
    r"(?:torch|cuda)[\w.]{0,20}\.OutOfMemoryError",
    r"RESOURCE_EXHAUSTED: Out of memory|OOM when allocating tensor",
    retry=False,
)
MEMORY = _fault(
    "out of memory",
    r"(?-i:MemoryError)(?::|$)|std::bad_alloc|Cannot allocate memory|can't allocate memory",
    r"(?:^|: |\bran )out of memory\b|memory allocation of \d+ bytes failed|paging file is too small",
    r"DataLoader worker \(pid.{0,20}\) is killed by signal: (?:Bus error|Killed)",
    r"insufficient shared memory \(shm\)|unable to (?:write to file|allocate shared memory).{0,20}</torch_",
    r"Killed signal terminated program|\boom[-_ ]kill|^(?:CUDA |GPU )?OOM\b",
    retry=False,
)
# A refused connection is left out: a reproducer often talks to a server of its own.
NETWORK = _fault(
    "network failure",
    r"Temporary failure (?:in name resolution|resolving)|Name or service not known|getaddrinfo failed",
    r"nodename nor servname provided|Could not resolve (?:host|proxy)|NameResolutionError|\bdns error",
    r"Network is unreachable|No route to host",
    r"The (?:read|handshake) operation timed out",
    r"ConnectionPool\(host='(?!localhost|127\.)[^']{1,100}', port=\d+\): Read timed out",
    r"Connection to (?!localhost|127\.)\S{1,100} timed out",
)
_DOWNLOAD_FAILED = "a download failed (set `expect` if that is the bug)"
# A server on this machine that answers 500 is more often the program under test.
_BUSY = r"(?:408|429|50[234]|52\d|500(?!.*(?:localhost|127\.0\.0\.1|testserver)))\b"
DOWNLOAD = _fault(
    _DOWNLOAD_FAILED,
    rf"(?:HTTP Error|HTTP status(?: code)?|URL returned error:|(?:Client|Server) error ') ?{_BUSY}",
    rf"(?:HTTPError|ClientResponseError): {_BUSY}|\b{_BUSY} (?:Client|Server) Error",
    rf"URL fetch failure.*: {_BUSY}|too many {_BUSY} error responses|(?-i:ERROR) {_BUSY}: [A-Z]",
    r"HTTP status server error|\(429 Too Many Requests\)|ConnectionPool\(.{1,200}\): Read timed out",
    r"IncompleteRead\(|ChunkedEncodingError|ContentTooShortError|RemoteDisconnected|'Connection aborted\.'",
    r"urlopen error (?:timed out|.{0,20}Connection (?:reset|timed))",
    r"(?:httpx|httpcore)\.(?:ReadTimeout|ConnectTimeout|ReadError)|Server ?disconnected",
    r"peer closed connection without sending complete|Response payload is not completed",
    r"curl: \((?:18|28|52|56|92)\)|Read error \(Connection .{1,20}\) in headers|Connection closed at byte \d",
    r"RPC failed; (?:curl|HTTP 5)|fatal: early EOF|unable to access '.*(?:reset by|timed out|Empty reply)",
)
# Pipes between processes and a program's own sockets say the same, so this counts only in an HTTP client.
BROKEN_CONNECTION = _fault(
    _DOWNLOAD_FAILED,
    r"Connection(?:Reset|Aborted)Error|Connection reset by peer|^(?:\w+\.)*(?:\w*TimeoutError|timeout)\b",
    r"UNEXPECTED_EOF_WHILE_READING|EOF occurred in violation of protocol",
)
CPU_FALLBACK = _fault(
    "ran without the GPU",
    r"(?:falling|fall(?:s)?|fell) ?back (?:to|on) (?:the )?cpu",
    r"Failed to create (?:CUDA|Tensorrt)ExecutionProvider",
    r"'CUDAExecutionProvider' is not in available provider",
    r"failed call to cuInit|Skipping registering GPU devices|GPU will not be used",
    r"No visible GPU is found, setting device to CPU",
    retry=False,
)

# While a run may provoke these on purpose, a build never does.
CERTIFICATE = _fault(
    "certificate not trusted (set ca_bundle in the hosts file)",
    r"invalid peer certificate|certificate verif(?:y|ication) failed|SSL certificate problem",
    r"x509: certificate|certificate is NOT trusted",
)
INDEX_DOWN = _fault(
    "network failure",
    r"Connection (?:refused|reset|timed out|failed|aborted|closed before)|actively refused it",
    r"operation timed out|network timeout|i/o timeout|Read timed out|handshake timeout|Timeout was reached",
    r"(?:Could not|Couldn't|Unable to|Failed to) connect to|Cannot initiate the connection|tunnel error",
    r"error sending request|error decoding response body|request or response body error|IncompleteRead",
    r"HTTP status server error|too many 5\d\d error|5\d\d Server Error|(?:HTTP error|returned error:) 5\d\d",
    r"\b(?:50[0234] +(?:Internal|Bad Gateway|Service|Gateway)|408 Request|429 +Too Many)|toomanyrequests",
    r"Failed to download metadata for repo|Hash Sum mismatch|ProxyError|network was disabled",
    r"Network connectivity is disabled|context deadline exceeded",
)
REFUSED = _fault(
    "access refused",
    r"\b(?:401 +Unauthorized|403 +Forbidden|407 +Proxy)|(?:40[13] Client|HTTP) Error(?:: [UF]| 40[13])",
    r"returned error: 40[137]|Authentication failed for|could not read Username",
    r"HTTP status client error \((?!404|410)",
)
GARBLED = _fault(
    "the index sent a damaged answer",
    r"Failed to extract archive|Hash mismatch for|DO NOT MATCH THE HASHES|Wheel .{1,300} is invalid",
    r"Received some unexpected (?:JSON|HTML)|Unsupported `Content-Type`",
    r"Failed to (?:unzip wheel|read from zip)|Invalid zip file|end of central directory",
    r"File has unexpected size|Clearsigned file isn't valid",
)
CACHE = _fault("uv could not use its cache", r"Failed to (?:write to|read from) the distribution cache")
BUILD_KILLED = _fault(
    "killed, most often for running out of memory",
    r"(?:^|\d +)Killed(?:$|  )|signal: 9 \(SIGKILL\)|Killed signal terminated program",
)

# Memory comes before the disk: a full /dev/shm reports itself as a full device.
RUN_FAULTS = (
    HARDWARE,
    DRIVER,
    OLD_DRIVER,
    ENGINE,
    NO_GPU,
    CPU_BUILD,
    NO_COMPILER,
    GPU_MEMORY,
    MEMORY,
    DISK,
    NETWORK,
    DOWNLOAD,
)


def find_fault(texts: Sequence[str], faults: Iterable[Fault] = RUN_FAULTS) -> Sighting | None:
    """The first of the faults, in their order, that one of the lines shows."""
    for fault in faults:
        for text in texts:
            if fault.pattern.search(text):
                return Sighting(fault, text)
    return None


def quote(line: str, limit: int = _LONGEST_QUOTE) -> str:
    """A line of output, fit for a one-line reason."""
    return shorten(scrub(" ".join(line.split())), limit)
