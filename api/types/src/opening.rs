//! The fields that a new trader's account and a new strategy have in common.

use picket_trading::{Money, Terms, TermsError, check_opening_cash};

#[derive(Debug, Clone)]
pub struct Opening {
    pub cash: Money,
    pub terms: Terms,
    pub board: Option<String>,
}

impl Opening {
    pub const DEFAULT_CASH: Money = Money::whole(100_000);

    /// With no charges, and on no board.
    pub fn with_cash(cash: Money) -> Self {
        Self { cash, terms: Terms::default(), board: None }
    }

    pub fn check(&self) -> Result<(), TermsError> {
        check_opening_cash(self.cash).and(self.terms.check())
    }
}

/// Declares a request with these fields after its own. `serde(flatten)` would let unknown fields pass.
macro_rules! with_opening {
    (pub struct $request:ident { $($(#[$about:meta])* pub $field:ident: $type:ty,)* }) => {
        #[derive(Debug, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $request {
            $($(#[$about])* pub $field: $type,)*
            #[schema(value_type = Option<crate::amount::Amount>, default = "100000")]
            cash: Option<picket_trading::Money>,
            /// Parts per million of each fill's value.
            #[serde(default)]
            charge_ppm: u32,
            /// The most that `charge_ppm` may cost on one fill.
            #[schema(value_type = Option<crate::amount::Amount>)]
            charge_cap: Option<picket_trading::Money>,
            #[serde(default)]
            #[schema(value_type = crate::amount::Amount)]
            charge_flat: picket_trading::Money,
            #[serde(default)]
            slippage_ppm: u32,
            /// The most that long and short positions together may be worth, in multiples of equity.
            #[schema(value_type = Option<crate::amount::Amount>, default = "1")]
            leverage: Option<picket_trading::Ratio>,
            /// Equity below this fraction of that worth is a margin call. With leverage, it defaults to half of 1 ÷ leverage.
            #[schema(value_type = Option<crate::amount::Amount>)]
            maintenance_margin: Option<picket_trading::Ratio>,
            /// A year's, on what is borrowed, as a fraction.
            #[serde(default)]
            #[schema(value_type = crate::amount::Amount)]
            interest: picket_trading::Ratio,
            /// Every quantity is a multiple of it: 1 for whole shares.
            #[schema(value_type = Option<crate::amount::Amount>)]
            lot: Option<picket_trading::Quantity>,
            /// The most of a bar's volume that the account can take, as a fraction.
            #[schema(value_type = Option<crate::amount::Amount>)]
            volume_share: Option<picket_trading::Ratio>,
            /// A leaderboard that also ranks it.
            board: Option<String>,
        }

        impl $request {
            #[allow(clippy::too_many_arguments, reason = "one for each field")]
            pub fn new($($field: $type,)* opening: crate::Opening) -> Self {
                let picket_trading::Terms { charge_ppm, charge_cap, charge_flat, slippage_ppm, .. } = opening.terms;
                let picket_trading::Terms { leverage, maintenance_margin, interest, lot, volume_share, .. } = opening.terms;
                let (cash, leverage, board) = (Some(opening.cash), Some(leverage), opening.board);
                Self {
                    $($field,)* cash, charge_ppm, charge_cap, charge_flat, slippage_ppm,
                    leverage, maintenance_margin, interest, lot, volume_share, board,
                }
            }

            pub fn opening(&self) -> Result<crate::Opening, picket_trading::TermsError> {
                let Self { charge_ppm, charge_cap, charge_flat, slippage_ppm, .. } = *self;
                let Self { leverage, maintenance_margin, interest, lot, volume_share, .. } = *self;
                let leverage = leverage.unwrap_or(picket_trading::Ratio::ONE);
                let opening = crate::Opening {
                    cash: self.cash.unwrap_or(crate::Opening::DEFAULT_CASH),
                    terms: picket_trading::Terms {
                        charge_ppm, charge_cap, charge_flat, slippage_ppm,
                        leverage, maintenance_margin, interest, lot, volume_share,
                    },
                    board: self.board.clone(),
                };
                opening.check().map(|()| opening)
            }
        }
    };
}
pub(crate) use with_opening;
