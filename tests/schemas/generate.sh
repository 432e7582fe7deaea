#!/usr/bin/env bash
# Writes the schemas in this folder with the real libraries. Run it in a folder where
# `import pydantic, email_validator` and `require("zod")` work.
set -euo pipefail
export OUT=$(dirname "$(realpath "$0")")

python3 - >"$OUT/pydantic.json" <<'PYTHON'
import datetime, enum, json, typing, uuid
from pydantic import BaseModel, EmailStr, Field

class Status(str, enum.Enum):
    open = "open"
    paid = "paid"

class Card(BaseModel):
    method: typing.Literal["card"]
    last4: str = Field(min_length=4, max_length=4)

class Transfer(BaseModel):
    method: typing.Literal["transfer"]
    iban: str | None = None

class Part(BaseModel):
    name: str
    parts: list["Part"] = []

class Order(BaseModel):
    id: uuid.UUID
    email: EmailStr
    placed: datetime.date
    code: str = Field(pattern=r"^[A-Z]{2}-\d{4}$")
    status: Status
    payment: Card | Transfer = Field(discriminator="method")
    position: tuple[float, int]
    prices: dict[str, typing.Annotated[float, Field(gt=0, multiple_of=0.01)]]
    part: Part
    tags: set[str] = set()
    note: str | None = None

print(json.dumps(Order.model_json_schema(), indent=2))
PYTHON

node - <<'NODE'
const { z } = require("zod");
const Part = z.object({ name: z.string(), get parts() { return z.array(Part); } });
const Order = z.object({
  id: z.uuid(),
  email: z.email(),
  placed: z.iso.date(),
  code: z.string().regex(/^[A-Z]{2}-\d{4}$/),
  status: z.enum(["open", "paid"]),
  payment: z.discriminatedUnion("method", [
    z.object({ method: z.literal("card"), last4: z.string().length(4) }),
    z.object({ method: z.literal("transfer"), iban: z.string().nullish() }),
  ]),
  position: z.tuple([z.number(), z.int()]),
  prices: z.record(z.string(), z.number().positive().multipleOf(0.01)),
  part: Part,
  tags: z.array(z.string()).optional(),
  note: z.string().nullable(),
});
for (const draft of ["2020-12", "7", "4"]) {
  const schema = z.toJSONSchema(Order, { target: `draft-${draft}` });
  require("fs").writeFileSync(`${process.env.OUT}/zod-${draft}.json`, JSON.stringify(schema, null, 2) + "\n");
}
NODE
