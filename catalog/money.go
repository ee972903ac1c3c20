package catalog

import (
	"fmt"
	"regexp"

	"github.com/shopspring/decimal"
)

// Money is an amount in millionths of the site's currency.
// As text, and so in JSON, it is a decimal such as "0.396".
type Money int64

// Unit is one whole unit of the site's currency.
const Unit Money = 1_000_000

const (
	moneyPlaces = 6
	maxMoney    = 1_000_000_000_000
)

// plainDecimal has no exponent, which would let a few bytes ask for an enormous number.
var plainDecimal = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)$`)

// ParseMoney reads a plain decimal with at most six places.
func ParseMoney(text string) (Money, error) {
	if len(text) > 32 || !plainDecimal.MatchString(text) {
		return 0, fmt.Errorf("%.40q is not an amount: write a plain decimal such as 12.50", text)
	}
	amount, err := decimal.NewFromString(text)
	if err != nil {
		return 0, err
	}
	millionths := amount.Shift(moneyPlaces)
	if !millionths.IsInteger() || amount.Abs().GreaterThan(decimal.NewFromInt(maxMoney)) {
		return 0, fmt.Errorf("%s is out of range: use at most 6 decimal places and 12 digits before them", text)
	}
	return Money(millionths.IntPart()), nil
}

// String gives the exact amount, with at least two decimal places.
func (m Money) String() string {
	amount := decimal.New(int64(m), -moneyPlaces)
	if m%(Unit/100) == 0 {
		return amount.StringFixed(2)
	}
	return amount.String()
}

// MarshalText implements encoding.TextMarshaler.
func (m Money) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Money) UnmarshalText(text []byte) (err error) {
	*m, err = ParseMoney(string(text))
	return err
}
