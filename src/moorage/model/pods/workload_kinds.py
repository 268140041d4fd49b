"""The kind WorkloadKind: where an object of some kind says which pods it runs."""

from functools import cached_property

from moorage.model.core.decoding import Strict
from moorage.model.core.errors import FieldError
from moorage.model.core.units import MAX_COUNT, Count
from moorage.model.pods.specs import Resources

MAX_COMPONENTS = 100


def _check_pointer(pointer: str | None, field: str) -> None:
    if pointer is None:
        return
    if not pointer.startswith("/"):
        right = pointer.lstrip("$.").replace(".", "/").replace("[*]", "/*")
        raise FieldError(f'"{pointer}" is not a JSON Pointer', f'Did you mean "/{right}"?', field)
    if any("*" in step and step != "*" for step in pointer.split("/")):
        raise FieldError(f'the * in "{pointer}" is not a step of its own', "Write it like /spec/pools/*/size.", field)


def _lists_in(pointer: str) -> tuple[str, ...]:
    """The pointer to what each `*` goes over."""
    steps = pointer.split("/")
    return tuple("/".join(steps[:index]) for index, step in enumerate(steps) if step == "*")


class ComponentSpec(Strict, frozen=True, dict=True):
    name: str
    replicas: Count | str | None = None
    template: str | None = None
    resources: str | Resources | tuple[str | Resources, ...] | None = None
    pod: str | None = None
    metadata: str | None = None
    labels: dict[str, str] = {}
    times: str | None = None
    when: str | None = None
    member: str | None = None
    inherit: str | None = None
    equals: str | bool | int | float | None = None

    def __post_init__(self) -> None:
        for field, pointer in self._pointers():
            _check_pointer(pointer, field)
            if (lists := _lists_in(pointer)) != self.lists[: len(lists)]:
                cause = f"the component's pointers go over both {lists[-1]} and {self.lists[-1]}"
                raise FieldError(cause, "Make a component for each.", field)
        _check_pointer(self.inherit, "inherit")
        if "*" in (self.inherit or ""):
            raise FieldError("inherit names one part of the owner", "Remove the *.", "inherit")
        if self.equals is not None and self.when is None:
            raise FieldError("equals needs a field to compare", "Add when, with a pointer to it.", "equals")
        if self.template and (self.resources or self.pod):
            raise FieldError("template already gives the whole pod", "Remove resources and pod.", "template")
        if not self.lists and any("{entry}" in value for value in self.labels.values()):
            raise FieldError("{entry} needs a * in the component's pointers", "Add one, or remove it.", "labels")

    @cached_property
    def replicas_pointer(self) -> str | None:
        """None for a constant, which may be quoted."""
        given = self.replicas
        if not isinstance(given, str) or (given.isdecimal() and len(given) < 19 and int(given) <= MAX_COUNT):
            return None
        return given

    @property
    def container_resources(self) -> tuple[str | Resources, ...]:
        if self.resources is None:
            return ()
        return self.resources if isinstance(self.resources, tuple) else (self.resources,)

    @cached_property
    def lists(self) -> tuple[str, ...]:
        """The pointers to the lists or maps that have a component for each entry, outermost first."""
        return max((_lists_in(pointer) for _, pointer in self._pointers()), key=len, default=())

    def _pointers(self) -> list[tuple[str, str]]:
        given = [("replicas", self.replicas_pointer), *(("resources", part) for part in self.container_resources)]
        given += [(field, getattr(self, field)) for field in ("template", "pod", "metadata", "times", "when")]
        return [(field, pointer) for field, pointer in given if isinstance(pointer, str)]


class FollowerSpec(Strict, frozen=True):
    kind: str
    name: str
    group: str = ""

    def __post_init__(self) -> None:
        _check_pointer(self.name, "name")


class MemberSpec(Strict, frozen=True):
    kind: str
    group: str = ""
    label: str | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        _check_pointer(self.name, "name")
        if (self.label is None) == (self.name is None):
            raise FieldError("a member is found by label or by name", "Give exactly one of them.")


class Readiness(Strict, frozen=True):
    condition: str = "Ready"


class WorkloadKind(Strict, frozen=True):
    group: str
    kind: str
    components: tuple[ComponentSpec, ...] = ()
    divisible: bool = False
    stateful: bool = True
    ready: Readiness = Readiness()
    followers: tuple[FollowerSpec, ...] = ()
    members: tuple[MemberSpec, ...] = ()

    def __post_init__(self) -> None:
        counts = [component.replicas_pointer and not component.lists for component in self.components]
        if self.divisible and counts != [True]:
            remedy = "Give it one component with a replicas pointer and no *, or set divisible: false."
            raise FieldError("only a kind with one replica count can be divided", remedy, "divisible")
        if len(self.components) > MAX_COMPONENTS:
            raise FieldError(f"the components pass the limit of {MAX_COMPONENTS}", "Use fewer.", "components")
        names = [component.name for component in self.components]
        for index, component in enumerate(self.components):
            if component.name in names[:index]:
                raise FieldError(f'two components are named "{component.name}"', "Rename one.", "components", index)
            if component.member and all(member.kind != component.member for member in self.members):
                cause = f"{component.member} is not among the members"
                raise FieldError(cause, "Add it to members.", "components", index, "member")
