"""The official client, reduced to plain objects. Whatever goes wrong with it becomes a `HostFault`."""

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from pathlib import Path
from threading import Event
from typing import Any

import urllib3
import yaml

from runner.errors import Cancelled, HostFault, InputError

try:
    from kubernetes import client, config, stream
    from websocket import WebSocketException
except ImportError as error:
    raise InputError(
        "a Kubernetes host needs the extra `kubernetes`: pip install '.[kubernetes]' in a clone"
    ) from error

Object = dict[str, Any]

IN_CLUSTER = "in-cluster"  # in place of a context: the service account of the pod that this runs in

_TIMEOUTS = (10, 60)  # to connect, to read
_RETRY_PAUSES = (1, 4)
_CONNECTIONS = 32
_FRAME_BYTES = 1 << 16
_EXEC_SECONDS = 120


class RequestRejected(HostFault):
    """The API server understood the request and said no, so asking again would not help."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, context: str, namespace: str | None) -> None:
        self._configuration = client.Configuration()
        own_namespace = _load(context, self._configuration)
        self.namespace = namespace or own_namespace
        self._configuration.connection_pool_maxsize = _CONNECTIONS
        self._configuration.retries = False
        self._client = client.ApiClient(self._configuration)
        self._core, self._batch = client.CoreV1Api(self._client), client.BatchV1Api(self._client)

    def version(self) -> str:
        return str(self._get(client.VersionApi(self._client).get_code)["gitVersion"]).removeprefix("v")

    def allows(self, verb: str, resource: str) -> bool:
        kind, _, part = resource.partition("/")
        asked = {"namespace": self.namespace, "verb": verb, "resource": kind, "subresource": part}
        review = {"spec": {"resourceAttributes": {**asked, "group": "batch" if kind == "jobs" else ""}}}
        ask = client.AuthorizationV1Api(self._client).create_self_subject_access_review
        return bool(self._get(ask, review)["status"]["allowed"])

    def nodes(self) -> list[Object] | None:
        """The nodes, or None for a user who may not list them, as is usual on shared clusters."""
        with _ignoring(HTTPStatus.FORBIDDEN):
            return self._list(self._core.list_node)
        return None

    def events(self) -> list[Object]:
        with _ignoring(HTTPStatus.FORBIDDEN):
            return self._list(self._core.list_namespaced_event, self.namespace)
        return []

    def jobs(self, selector: str) -> list[Object]:
        return self._list(self._batch.list_namespaced_job, self.namespace, label_selector=selector)

    def pods(self, selector: str) -> list[Object]:
        return self._list(self._core.list_namespaced_pod, self.namespace, label_selector=selector)

    def ensure_job(self, job: Object) -> Object | None:
        """Create the Job, or return the one that has its name. None if that one has just gone."""
        with _ignoring(HTTPStatus.CONFLICT):
            return self._create_job(job)
        with _ignoring(HTTPStatus.NOT_FOUND):
            return self._get(self._batch.read_namespaced_job, job["metadata"]["name"], self.namespace)
        return None

    def _create_job(self, job: Object) -> Object:
        try:
            # Otherwise a misspelt field of the host's `pod` would be dropped silently.
            return self._get(
                self._batch.create_namespaced_job, self.namespace, job, field_validation="Strict"
            )
        except ValueError as error:  # newer clients check the Job themselves
            detail = " ".join(str(error).partition("[type=")[0].split()).rpartition("template.")[2]
            raise RequestRejected(HTTPStatus.BAD_REQUEST, f"`pod` in the hosts file: {detail}") from error

    def ensure_secret(self, secret: Object) -> None:
        with _ignoring(HTTPStatus.CONFLICT):
            self._get(self._core.create_namespaced_secret, self.namespace, secret)

    def delete_job(self, name: str) -> None:
        # Without a policy, the Job's pod would be left running.
        with _ignoring(HTTPStatus.NOT_FOUND):
            self._call(
                self._batch.delete_namespaced_job, name, self.namespace, propagation_policy="Background"
            )

    def log(self, pod: str, container: str) -> bytes:
        return self._call(self._core.read_namespaced_pod_log, pod, self.namespace, container=container)

    def execute(self, pod: str, container: str, script: str, cancel: Event, stdin: bytes = b"") -> str:
        """Run a script in a pod and return its output. Its input never ends, so it must count its bytes."""
        # `stream` swaps a method of the client that it is given, so it gets one of its own:
        # https://github.com/kubernetes-client/python/pull/865
        with self._faults(), client.ApiClient(self._configuration) as own:
            session = stream.stream(
                client.CoreV1Api(own).connect_get_namespaced_pod_exec, pod, self.namespace,
                container=container, command=["bash", "-c", script],
                stdin=bool(stdin), stdout=True, stderr=True, _preload_content=False,
            )  # fmt: skip
            with contextlib.closing(session):
                session.sock.settimeout(_EXEC_SECONDS)
                for start in range(0, len(stdin), _FRAME_BYTES):
                    if cancel.is_set():
                        raise Cancelled
                    session.write_stdin(stdin[start : start + _FRAME_BYTES])
                session.run_forever(timeout=_EXEC_SECONDS)
                return str(session.read_all())

    def close(self) -> None:
        self._client.close()

    def _list(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> list[Object]:
        return self._get(method, *arguments, **options)["items"] or []

    def _get(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Object:
        return dict(json.loads(self._call(method, *arguments, **options)))

    def _call(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> bytes:
        def attempt() -> bytes:
            with self._faults():
                response = method(*arguments, **options, _preload_content=False, _request_timeout=_TIMEOUTS)
                if response.status >= HTTPStatus.BAD_REQUEST:
                    raise _fault(response.status, response.data)
                return bytes(response.data)

        for pause in _RETRY_PAUSES:
            try:
                return attempt()
            except RequestRejected:
                raise
            except HostFault:
                time.sleep(pause)
        return attempt()

    @contextlib.contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except client.ApiException as error:
            raise _fault(error.status or 0, error.body or error.reason or "") from error
        except (urllib3.exceptions.HTTPError, WebSocketException, OSError) as error:
            cause = error.__cause__ or error
            raise HostFault(f"no answer from the cluster at {self._configuration.host}: {cause}") from error


def _load(context: str, configuration: Any) -> str:
    """Fill in the server and the credentials, and return the context's namespace."""
    try:
        if context == IN_CLUSTER:
            config.load_incluster_config(configuration)
            account = config.incluster_config.SERVICE_TOKEN_FILENAME
            return Path(account).with_name("namespace").read_text(encoding="utf-8").strip()
        # The client reads this variable only when it is first imported.
        path = os.environ.get("KUBECONFIG") or "~/.kube/config"
        config.load_kube_config(path, context, configuration)
        contexts = config.kube_config.KubeConfigMerger(path).config["contexts"]
        return str(contexts.get_with_name(context).value["context"].get("namespace") or "default")
    except (config.ConfigException, yaml.YAMLError, OSError) as error:
        reason = " ".join(str(error).split())
        hint = "`kubectl config get-contexts` lists the contexts"
        raise HostFault(f"cannot use the Kubernetes context {context} ({reason}); {hint}") from error


def _fault(status: int, body: bytes | str) -> HostFault:
    text = body.decode(errors="replace") if isinstance(body, bytes) else body
    with contextlib.suppress(ValueError, KeyError, TypeError):
        text = json.loads(text)["message"]
    message = f"the cluster answered: {' '.join(text.split())[:500]}"
    final = HTTPStatus.BAD_REQUEST <= status < HTTPStatus.TOO_MANY_REQUESTS
    return RequestRejected(status, message) if final else HostFault(message)


@contextlib.contextmanager
def _ignoring(status: HTTPStatus) -> Iterator[None]:
    try:
        yield
    except RequestRejected as rejection:
        if rejection.status != status:
            raise
