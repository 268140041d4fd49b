"""/v1/place, and the admission webhook that pins kcp's workspaces. openapi.yaml describes them."""

import asyncio
import base64
import hashlib
import re
from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Literal

import msgspec
from aiohttp import web

from moorage.hub.controller import Controller
from moorage.hub.http.callers import Action, Callers
from moorage.hub.scheduling.placement_service import PlacementService, RefusedError
from moorage.kube.errors import KubeError
from moorage.kube.lease import DeposedError
from moorage.model.api.inputs import TenantSpec, tenant_manifest
from moorage.model.api.policies import ObjectSelector, Policy, PolicySpec, PolicyTargets
from moorage.model.api.shard_pools import POOL
from moorage.model.core.decoding import Strict, decode
from moorage.model.core.errors import FieldError, InvalidFieldsError, faults_of
from moorage.model.core.objects import GROUP, HOME, MAX_DEPTH, Json, Manifest, Origin, Ref, dig, is_too_deep
from moorage.model.core.selectors import LabelSelector, Requirement

MAX_BODY_BYTES = 256 * 2**10
MAX_BODY_SECONDS = 5
_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,198}[a-z0-9])?")
_Handler = Callable[[web.Request, Json], Awaitable[web.Response]]


class _Metadata(Strict, frozen=True):
    name: str
    namespace: str = "default"
    labels: dict[str, str] = {}

    def __post_init__(self) -> None:
        for field in ("name", "namespace"):
            if not _NAME.fullmatch(getattr(self, field)):
                raise FieldError(
                    "this is not a valid name", "Use at most 200 lower-case letters, digits, dots and dashes.", field
                )


class _Tenant(Strict, frozen=True):
    metadata: _Metadata
    api_version: Literal["moorage.dev/v1alpha1"] = "moorage.dev/v1alpha1"
    kind: Literal["Tenant"] = "Tenant"
    spec: TenantSpec = TenantSpec()

    def __post_init__(self) -> None:
        if not self.spec.replicas:
            raise FieldError("there is nothing to place", "Ask for one replica or more.", "spec", "replicas")


def _faults(error: FieldError | InvalidFieldsError) -> str:
    return " ".join(str(Origin("").problem("", fault)) for fault in faults_of(error))


def _answer(body: object, status: int = 200) -> web.Response:
    headers = {"Retry-After": "1"} if status in (429, 503) else {}
    return web.Response(body=msgspec.json.encode(body), status=status, content_type="application/json", headers=headers)


async def _body(request: web.Request) -> Json:
    too_deep = RefusedError(400, f"the request passes the limit of {MAX_DEPTH} levels")
    try:
        async with asyncio.timeout(MAX_BODY_SECONDS):
            body: Json = msgspec.json.decode(await request.read(), type=dict)
    except web.HTTPRequestEntityTooLarge:
        raise RefusedError(413, f"the request passes the limit of {MAX_BODY_BYTES // 2**10} KiB") from None
    except TimeoutError:
        raise RefusedError(408, f"the request passes the limit of {MAX_BODY_SECONDS} seconds to arrive") from None
    except (msgspec.DecodeError, UnicodeDecodeError, web.RequestPayloadError):
        raise RefusedError(400, "the request is not a JSON object") from None
    except RecursionError:
        raise too_deep from None
    if is_too_deep(body):
        raise too_deep
    return body


class PlacingApi:
    def __init__(self, controller: Controller, callers: Callers) -> None:
        self._controller, self._callers = controller, callers

    def routes(self) -> list[web.RouteDef]:
        one = "/v1/place/{namespace}/{name}"
        return [
            web.post("/v1/place", self._guarded(self._place)),
            web.get(one, self._guarded(self._look_up)),
            web.delete(one, self._guarded(self._release)),
            web.post("/v1/kcp/{pool}", self._guarded(self._pin)),
            web.get("/v1/openapi.yaml", self._guarded(self._describe)),
        ]

    def _guarded(self, handler: _Handler) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def guarded(request: web.Request) -> web.Response:
            try:
                return await handler(request, await self._callers.identify(request.headers.get("Authorization", "")))
            except RefusedError as error:
                return _answer({"reason": str(error)}, error.status)
            except (FieldError, InvalidFieldsError) as error:
                return _answer({"reason": _faults(error)}, 422)
            except (KubeError, DeposedError):
                return _answer({"reason": "the hub does not answer"}, 503)

        return guarded

    @property
    def _desk(self) -> PlacementService:
        if not (self._controller.term and self._controller.elector.is_leader):
            raise RefusedError(503, "this replica does not lead")
        return self._controller.term.placement_service

    async def _place(self, request: web.Request, user: Json) -> web.Response:
        if request.query.keys() - {"dryRun"} or request.query.get("dryRun", "false") not in ("true", "false"):
            raise RefusedError(400, "the only parameter is dryRun=true")
        asked = decode(_Tenant, await _body(request))
        ref = Ref(asked.metadata.namespace, asked.metadata.name, "Tenant", GROUP)
        await self._callers.authorize(user, Action("create", "tenants", ref.namespace))
        tenant = tenant_manifest(ref, asked.metadata.labels, asked.spec.replicas)
        placement, is_new = await self._desk.place(tenant, dry_run=request.query.get("dryRun") == "true")
        return _answer(placement, 201 if is_new else 200)

    async def _named(self, request: web.Request, user: Json, verb: str, resource: str) -> Ref:
        ref = Ref(request.match_info["namespace"], request.match_info["name"], "Tenant", GROUP)
        await self._callers.authorize(user, Action(verb, resource, ref.namespace))
        return ref

    async def _look_up(self, request: web.Request, user: Json) -> web.Response:
        ref = await self._named(request, user, "get", "placements")
        return _answer(await self._desk.look_up(ref))

    async def _release(self, request: web.Request, user: Json) -> web.Response:
        ref = await self._named(request, user, "delete", "tenants")
        await self._desk.release(ref)
        return web.Response(status=204)

    async def _describe(self, request: web.Request, user: Json) -> web.Response:
        await self._callers.authorize(user, Action("create", "tenants", request.query.get("namespace", "")))
        return web.Response(
            text=files(__package__).joinpath("openapi.yaml").read_text(), content_type="application/yaml"
        )

    async def _pin(self, request: web.Request, user: Json) -> web.Response:
        pool = request.match_info["pool"]
        await self._callers.authorize(user, Action("create", "shardpools", name=pool, subresource="pins"))
        asked = (await _body(request)).get("request")
        if not (isinstance(asked, dict) and isinstance(asked.get("object"), dict)):
            raise RefusedError(400, "this is not an AdmissionReview")
        response: Json = {"uid": asked.get("uid"), "allowed": True}
        if asked.get("operation") == "CREATE" and not dig(asked, "/object/spec/mount"):
            try:
                patch = base64.b64encode(msgspec.json.encode(await self._pinning(pool, asked))).decode()
                response |= {"patchType": "JSONPatch", "patch": patch}
            except RefusedError as error:
                if error.status != 409:
                    raise
                response |= {"allowed": False, "status": {"code": 409, "message": f"no shard has room: {error}"}}
            except (FieldError, InvalidFieldsError) as error:  # As a failed call, its author would never hear why.
                response |= {"allowed": False, "status": {"code": 422, "message": _faults(error)}}
        return _answer({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})

    async def _pinning(self, pool: str, asked: Json) -> list[Json]:
        """A workspace may have no name yet, so its pin is named after the request."""
        spec = decode(Json, dig(asked, "/object/spec"), "spec")
        location = decode(Json, spec.get("location"), "spec", "location")
        given = location.get("selector") or {}
        selector = decode(LabelSelector, given, "spec", "location", "selector")
        terms = (*selector.match_expressions, Requirement(POOL, "In", (pool,)))
        targets = PolicyTargets(selector=LabelSelector(selector.match_labels, terms))
        owner = Manifest(Ref("", f"{pool} {selector}", "ShardPool", GROUP), {}, Origin(""))
        ref = Ref(HOME, f"pin-{hashlib.sha256(str(asked.get('uid')).encode()).hexdigest()[:20]}", "Tenant", GROUP)
        policy = Policy(owner, PolicySpec((ObjectSelector(),), "Scored", targets))
        await self._desk.require_shards(ref, pool)
        answer = await self._desk.place(
            tenant_manifest(ref, {}, 1), dry_run=bool(asked.get("dryRun")), pinned_by=policy
        )
        labels = selector.match_labels | {"name": answer.placement["spec"]["targets"][0]["name"]}
        location |= {"selector": given | {"matchLabels": labels}}
        return [{"op": "add", "path": "/spec", "value": spec | {"location": location}}]
