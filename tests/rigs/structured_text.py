"""Runs the shipped Structured Text: blark parses it, and this translates the tree to Python.

It knows only the few constructs that those files use, and is as strict about them as IEC 61131-3: no type is converted
implicitly, a name is declared before its use, and inputs and constants cannot be assigned. DINTs wrap. REALs are
doubles here.
"""

import math
from functools import cache
from importlib.resources import files
from types import SimpleNamespace

import blark
from blark import transform as ast

ZEROS = {"BOOL": False, "DINT": 0, "REAL": 0.0, "STRING": ""}
STANDARD_FUNCTIONS = {"DINT_TO_REAL": (["DINT"], "REAL"), "REAL_TO_DINT": (["REAL"], "DINT"), "ABS": (["REAL"], "REAL")}
LOGIC = {"AND": "&", "OR": "|"}  # both sides are evaluated, as a PLC may do
COMPARISONS = {"=": "==", "<>": "!=", "<": "<", ">": ">", "<=": "<=", ">=": ">="}


def dint(number):
    return (number + 2**31) % 2**32 - 2**31


@cache
def shipped_library():
    paths = sorted(files("depthgate.agent.plc").joinpath("gate").glob("*.st"))
    return Library(path.read_text("ascii") for path in paths)


def require(condition, problem):
    if not condition:
        raise TypeError(problem)


class Library:
    """`library.new("DgFreeGate")` makes an instance, whose variables are attributes; `library.scan(it)` runs it."""

    def __init__(self, texts):
        self.types = {}  # by name: its members, each with its kind of declaration, its type and its initial value
        self.functions = dict(STANDARD_FUNCTIONS)
        self.code = {"DINT_TO_REAL": float, "REAL_TO_DINT": round, "ABS": abs, "dint": dint, "fmod": math.fmod}
        for text in texts:
            require("//" not in text, "strict compilers refuse // comments")
            parsed = blark.parse_source_code(text)
            require(parsed.exception is None, parsed.exception)
            for unit in parsed.transform().items:
                self._add(unit)

    def new(self, kind):
        if isinstance(kind, tuple):
            item, first, last = kind
            return {index: self.new(item) for index in range(first, last + 1)}
        if kind in ZEROS:
            return ZEROS[kind]
        values = {name: member.initial or self.new(member.type) for name, member in self.types[kind].items()}
        return SimpleNamespace(type_=kind, **values)

    def scan(self, instance):
        self.code[f"run_{instance.type_}"](instance)

    def _add(self, unit):
        if isinstance(unit, ast.DataTypeDeclaration):
            self.types[str(unit.declaration.name)] = self._members([("field", unit.declaration.declarations)])
            return
        name = str(unit.name)
        members = self._members((_kind_of(block), block.items) for block in unit.declarations)
        if isinstance(unit, ast.Function):
            inputs = {key: member.type for key, member in members.items() if member.kind == "input"}
            members[name] = SimpleNamespace(kind="output", type=str(unit.return_type), initial=None)
        lines = _Body(self, members).statements(unit.body)
        self.types[name] = members
        if isinstance(unit, ast.Function):
            self.functions[name] = list(inputs.values()), members[name].type
            require(len(members) == len(inputs) + 1, f"{name} has variables, which would be kept between calls here")
            self.code[f"frame_{name}"] = self.new(name)
            setup = [f"v = frame_{name}", *(f"v.{key} = {key}" for key in inputs)]
            lines = [f"def {name}({', '.join(inputs)}):", *_indented([*setup, *lines, f"return v.{name}"])]
        else:
            lines = [f"def run_{name}(v):", *_indented(lines)]
        exec("\n".join(lines), self.code)

    def _members(self, blocks):
        members = {}
        for kind, items in blocks:
            for item in items:
                spec = item.init.spec
                base = str(spec.type)
                require(base in ZEROS or base in self.types, f"{base} is not declared")
                declared = base
                if isinstance(spec, ast.ArraySpecification):
                    (bounds,) = spec.subranges
                    declared = base, int(bounds.start.value), int(bounds.stop.value)
                initial = None
                if item.init.value is not None:
                    code, found = _Body(self, {}).expression(item.init.value)
                    require(found == declared, f"{item}: {found} is not {declared}")
                    initial = eval(code, self.code)
                for variable in item.variables:
                    name = str(variable.variable.name)
                    taken = {other.lower() for other in (*members, *self.types, *self.functions)}
                    require(name.lower() not in taken, f"{name} is taken; names ignore case")
                    members[name] = SimpleNamespace(kind=kind, type=declared, initial=initial)
        return members


def _kind_of(block):
    if isinstance(block, ast.VariableDeclarations):
        return "constant" if block.attrs == ast.VariableAttributes.constant else "local"
    kinds = {ast.InputDeclarations: "input", ast.OutputDeclarations: "output", ast.InputOutputDeclarations: "in_out"}
    return kinds[type(block)]


def _indented(lines):
    return [f"    {line}" for line in lines]


class _Body:
    """Statements become lines of Python, and an expression becomes its Python text and its type."""

    def __init__(self, library, members):
        self._library, self._members = library, members

    def statements(self, block):
        return [line for statement in block.statements for line in self._statement(statement)]

    def _statement(self, node):
        match node:
            case ast.AssignmentStatement(variables=[target]):
                require(self._members[_root(target)].kind not in ("input", "constant"), f"{target} is read only")
                code, kind = self.expression(target)
                require(kind in ZEROS, f"{target} is not elementary")
                return [f"{code} = {self._typed(node.expression, kind)}"]
            case ast.IfStatement():
                lines = []
                for branch in (node, *node.else_ifs):
                    word = "elif" if lines else "if"
                    lines.append(f"{word} {self._typed(branch.if_expression, 'BOOL')}:")
                    lines += _indented(self.statements(branch.statements))
                if node.else_clause:
                    lines += ["else:", *_indented(self.statements(node.else_clause.statements))]
                return lines
            case ast.ForStatement(step=None):
                counter, first, last = (self._typed(part, "DINT") for part in (node.control, node.from_, node.to))
                return [f"for {counter} in range({first}, {last} + 1):", *_indented(self.statements(node.statements))]
            case ast.ExitStatement():
                return ["break"]
            case ast.FunctionCallStatement():
                instance, kind = self.expression(node.name)
                lines = []
                for parameter in node.parameters:
                    member = self._library.types[kind][str(parameter.name)]
                    require(member.kind in ("input", "in_out"), f"{parameter.name} is no input")
                    lines.append(f"{instance}.{parameter.name} = {self._typed(parameter.value, member.type)}")
                return [*lines, f"run_{kind}({instance})"]
        raise NotImplementedError(str(node))

    def _typed(self, node, wanted):
        code, found = self.expression(node)
        require(found == wanted, f"{node} is {found}, not {wanted}")
        return code

    def expression(self, node):
        match node:
            case ast.Boolean():
                return str(node.value.upper() == "TRUE"), "BOOL"
            case ast.Integer():
                return str(int(node.value)), "DINT"
            case ast.Real():
                return str(float(node.value)), "REAL"
            case ast.ParenthesizedExpression():
                return self.expression(node.expr)
            case ast.SimpleVariable():
                require(node.name in self._members, f"{node.name} is not declared")
                return f"v.{node.name}", self._members[node.name].type
            case ast.MultiElementVariable():
                return self._element(node)
            case ast.UnaryOperation(op="NOT"):
                return f"(not {self._typed(node.expr, 'BOOL')})", "BOOL"
            case ast.UnaryOperation(op="-"):
                code, kind = self.expression(node.expr)
                return f"(-{code})", kind
            case ast.BinaryOperation():
                return self._binary(node)
            case ast.FunctionCall():
                takes, gives = self._library.functions[str(node.name)]
                values = [self._typed(given.value, kind) for given, kind in zip(node.parameters, takes, strict=True)]
                return f"{node.name}({', '.join(values)})", gives
        raise NotImplementedError(str(node))

    def _element(self, node):
        code, kind = self.expression(node.name)
        for element in node.elements:
            if isinstance(element, ast.SubscriptList):
                (index,) = element.subscripts
                code, kind = f"{code}[{self._typed(index, 'DINT')}]", kind[0]
            else:
                member = self._library.types[kind][str(element.field)]
                require(member.kind in ("field", "output"), f"{element.field} is private")
                code, kind = f"{code}.{element.field}", member.type
        return code, kind

    def _binary(self, node):
        left, kind = self.expression(node.left)
        right, operator = self._typed(node.right, kind), str(node.op)
        if operator in COMPARISONS:
            return f"({left} {COMPARISONS[operator]} {right})", "BOOL"
        if kind == "BOOL":
            return f"({left} {LOGIC[operator]} {right})", kind
        if (kind, operator) == ("DINT", "MOD"):
            return f"int(fmod({left}, {right}))", kind
        require(operator in {"DINT": "+-*", "REAL": "+-*/"}[kind], f"{kind} {operator}")
        return (f"dint({left} {operator} {right})" if kind == "DINT" else f"({left} {operator} {right})"), kind


def _root(variable):
    return str(variable.name if isinstance(variable, ast.SimpleVariable) else variable.name.name)
