//! Exact decimal numbers for CEL, whose own doubles make 0.1 + 0.2 differ from 0.3.
//!
//! Whole numbers stay CEL integers, so that they index lists. Every operand of an operator is
//! passed through [`TO_EXACT`], so integers and decimals mix freely.

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive, Zero};
use cel::common::traits::{Adder, Comparer, Divider, Modder, Multiplier, Negator, Subtractor};
use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelUInt, DYN_TYPE, Type,
};
use cel::common::value::{CowVal, StaticVal, Val};
use cel::{Env, ExecutionError};
use serde_json::Value;
use std::collections::HashMap;
use std::sync::LazyLock;

pub const TO_EXACT: &str = "@exact";
pub const TO_PLAIN: &str = "@plain";
const MAX_DIGITS: u64 = 10_000;

#[derive(Clone, Debug)]
struct Decimal(BigDecimal);

pub type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

pub fn to_cel(value: &Value) -> Box<dyn Val> {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(truth) => Box::new(CelBool::from(*truth)),
        Value::Number(number) => plain(crate::json::decimal(number)),
        Value::String(text) => Box::new(CelString::from(text.clone())),
        Value::Array(items) => Box::new(CelList::from(items.iter().map(to_cel).collect::<Vec<_>>())),
        Value::Object(members) => {
            let members = members.iter().map(|(key, member)| (CelMapKey::from(key.clone()), to_cel(member)));
            Box::new(CelMap::from(members.collect::<HashMap<_, _>>()))
        }
    }
}

/// Roughly the digits of a decimal when it is written in full, and zero for any other value.
pub fn digits(value: &dyn Val) -> usize {
    value.downcast_ref::<Decimal>().map_or(0, |Decimal(number)| {
        let (whole, scale) = number.as_bigint_and_scale();
        (whole.bits() / 3 + scale.unsigned_abs()) as usize
    })
}

fn plain<'v>(number: BigDecimal) -> Box<dyn Val + 'v> {
    match number.to_i64().filter(|_| number.is_integer()) {
        Some(whole) => Box::new(CelInt::from(whole)),
        None => Box::new(Decimal(number)),
    }
}

fn number(value: &dyn Val) -> Result<BigDecimal, ExecutionError> {
    let exact = || value.downcast_ref::<Decimal>().map(|decimal| decimal.0.clone());
    let whole = || value.downcast_ref::<CelInt>().map(|int| (*int.inner()).into());
    let unsigned = || value.downcast_ref::<CelUInt>().map(|int| (*int.inner()).into());
    // A double's shortest spelling is the literal that the rule's author wrote.
    let literal = || value.downcast_ref::<CelDouble>()?.inner().to_string().parse().ok();
    let found = exact().or_else(whole).or_else(unsigned).or_else(literal);
    found.ok_or_else(|| {
        ExecutionError::function_error("number", format!("expected a number, got {}", value.get_type().name()))
    })
}

fn items<'b, 'v>(list: &'b (dyn Val + 'v)) -> Option<impl Iterator<Item = &'b (dyn Val + 'v)>> {
    list.downcast_ref::<CelList>()?;
    let mut items = list.as_iterable()?.iter();
    Some(std::iter::from_fn(move || items.next()))
}

fn to_exact<'v>(value: &(dyn Val + 'v)) -> Option<Box<dyn Val + 'v>> {
    if let Some(items) = items(value) {
        return Some(Box::new(CelList::from(
            items.map(|item| to_exact(item).unwrap_or_else(|| item.clone_as_boxed())).collect::<Vec<_>>(),
        )));
    }
    Some(Box::new(Decimal(number(value).ok()?)))
}

fn to_plain<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let result = arguments.remove(0);
    Ok(number(result.as_ref()).map_or(result, |found| CowVal::Owned(plain(found))))
}

fn sum<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let items = items(arguments[0].as_ref()).ok_or_else(|| ExecutionError::function_error("sum", "expected a list"))?;
    Ok(CowVal::Owned(plain(items.map(number).sum::<Result<_, _>>()?)))
}

fn round<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let places = number(arguments[1].as_ref())?
        .to_i8()
        .ok_or_else(|| ExecutionError::function_error("round", "too many places"))?;
    Ok(CowVal::Owned(plain(number(arguments[0].as_ref())?.with_scale_round(places.into(), RoundingMode::HalfUp))))
}

pub fn add_functions(environment: &mut Env) {
    let decimal = || Decimal::cel_type().to_owned();
    let functions: [(&str, Vec<Type>, cel::common::functions::Function); 8] = [
        (TO_EXACT, vec![DYN_TYPE], |mut values| {
            Ok(to_exact(values[0].as_ref()).map_or_else(|| values.remove(0), CowVal::Owned))
        }),
        (TO_PLAIN, vec![DYN_TYPE], to_plain),
        ("sum", vec![DYN_TYPE], sum),
        ("round", vec![DYN_TYPE, DYN_TYPE], round),
        ("abs", vec![DYN_TYPE], |values| Ok(CowVal::Owned(plain(number(values[0].as_ref())?.abs())))),
        ("double", vec![decimal()], |mut values| Ok(values.remove(0))),
        ("int", vec![decimal()], |values| Ok(CowVal::Owned(plain(number(values[0].as_ref())?.with_scale(0))))),
        ("string", vec![decimal()], |values| {
            Ok(CowVal::owned(CelString::from(number(values[0].as_ref())?.to_plain_string())))
        }),
    ];
    for (name, types, function) in functions {
        environment
            .add_overload(name, &format!("{name}_decimal"), types, function)
            .expect("the standard library has no such overload");
    }
    environment
        .add_member_overload("sum", "list_sum_decimal", DYN_TYPE, Vec::new(), sum)
        .expect("the standard library has no sum");
}

macro_rules! operators {
    ($($operator:ident, $accessor:ident, $method:ident: |$a:ident, $b:ident| $result:expr;)*) => {
        $(impl $operator for Decimal {
            fn $method<'b, 'v>(&'b self, other: &(dyn Val + 'v)) -> Outcome<'b, 'v> where Self: 'v {
                let ($a, $b) = (&self.0, number(other)?);
                let result: Option<BigDecimal> = $result;
                let bounded = result.filter(|result| result.digits() + result.fractional_digit_count().unsigned_abs() <= MAX_DIGITS);
                let failure = || ExecutionError::function_error(stringify!($method), "division by zero, or a result with too many digits");
                Ok(CowVal::owned(Decimal(bounded.ok_or_else(failure)?)))
            }
        })*

        impl Val for Decimal {
            $(fn $accessor<'b, 'v>(&'b self) -> Option<&'b (dyn $operator + 'v)> where Self: 'v {
                Some(self)
            })*

            fn as_negator<'b, 'v>(&'b self) -> Option<&'b (dyn Negator + 'v)> where Self: 'v {
                Some(self)
            }

            fn as_comparer(&self) -> Option<&dyn Comparer> {
                Some(self)
            }

            fn get_type(&self) -> &Type {
                Self::cel_type()
            }

            fn cel_type() -> &'static Type {
                static DECIMAL: LazyLock<Type> = LazyLock::new(|| Type::new_opaque_type("decimal"));
                &DECIMAL
            }

            fn equals(&self, other: &dyn Val) -> bool {
                number(other).is_ok_and(|other| other == self.0)
            }

            fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> where Self: 'v {
                Box::new(self.clone())
            }

            fn as_any(&self) -> Option<&dyn std::any::Any> {
                Some(self)
            }
        }
    };
}

operators! {
    Adder, as_adder, add: |a, b| Some(a + b);
    Subtractor, as_subtractor, sub: |a, b| Some(a - b);
    Multiplier, as_multiplier, mul: |a, b| Some(a * b);
    Divider, as_divider, div: |a, b| (!b.is_zero()).then(|| a / b);
    Modder, as_modder, modulo: |a, b| (!b.is_zero()).then(|| a % b);
}

impl StaticVal for Decimal {}

impl Negator for Decimal {
    fn negate<'v>(&self) -> Result<Box<dyn Val + 'v>, ExecutionError>
    where
        Self: 'v,
    {
        Ok(Box::new(Self(-&self.0)))
    }
}

impl Comparer for Decimal {
    fn compare(&self, other: &dyn Val) -> Result<std::cmp::Ordering, ExecutionError> {
        Ok(self.0.cmp(&number(other)?))
    }
}
