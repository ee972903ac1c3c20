package charging

import (
	"slices"
	"time"

	"github.com/reprise/reprise/catalog"
)

// Payer is who bears a charge.
type Payer string

// The payers.
const (
	Project     Payer = "project"
	Institution Payer = "institution"
)

// Rule names the charging rule that chose the payer. These values are stored.
type Rule string

// The rules.
const (
	RuleFinished     Rule = "finished"
	RuleStopped      Rule = "stopped"
	RuleLostEarly    Rule = "lost-early"
	RuleLostLate     Rule = "lost-late"
	RuleCapped       Rule = "subsidy-capped"
	RuleNeverStarted Rule = "never-started"
	RuleUnpriced     Rule = "unpriced"
)

var sentences = map[Rule]string{
	RuleFinished:     "The job ran to its own end, so the project pays.",
	RuleStopped:      "The attempt was cancelled, timed out or moved, so the project pays.",
	RuleLostEarly:    "The node was lost within the free period, so the institution pays.",
	RuleLostLate:     "The node was lost after the free period, so the project pays for the whole attempt.",
	RuleCapped:       "The node was lost within the free period, but the subsidy had reached its cap, so the project pays.",
	RuleNeverStarted: "The job never started, so nothing is charged.",
	RuleUnpriced:     "The attempt cannot be priced yet, so nothing is charged.",
}

// Sentence explains the rule to a person.
func (r Rule) Sentence() string {
	if sentence, ok := sentences[r]; ok {
		return sentence
	}
	return string(r)
}

// Charge is the verdict on one attempt.
type Charge struct {
	Payer   Payer         `json:"payer"`
	Cost    catalog.Money `json:"cost"`
	Rule    Rule          `json:"rule"`
	Seconds int64         `json:"seconds"` // those begun
	// Flag says why the attempt could not be priced. Its cost is then zero.
	Flag string `json:"flag,omitempty"`
}

// Assess applies the charging rules to an attempt.
func Assess(rules catalog.Charging, u Usage) Charge {
	// The wall clock is what a stored Usage has, so it must decide here too.
	ran := u.Ended.Round(0).Sub(u.Started.Round(0))
	switch {
	case !u.Outcome.Ended():
		return unpriced(u, "the attempt has not ended")
	case u.NeverStarted:
		return Charge{Payer: payerUntilShown(u), Rule: RuleNeverStarted}
	case u.Started.Unix() <= 0: // schedulers write an unknown time as the epoch
		return unpriced(u, "the start time is unknown")
	case u.Ended.Unix() <= 0:
		return unpriced(u, "the end time is unknown")
	case ran < 0:
		return unpriced(u, "the end time is before the start time")
	}

	charge := Charge{Payer: Project, Rule: RuleStopped, Seconds: secondsBegun(ran)}
	switch {
	case u.Outcome.Lost() && ran < time.Duration(rules.FreeUnder):
		charge.Payer, charge.Rule = Institution, RuleLostEarly
	case u.Outcome.Lost():
		charge.Rule = RuleLostLate
	case u.Outcome == Completed || u.Outcome == Failed:
		charge.Rule = RuleFinished
	}
	switch cost := Cost(u.Rates, ran); {
	case len(u.Rates) == 0:
		charge.Flag = "the price of its nodes is unknown"
	case slices.ContainsFunc(u.Rates, func(r Rate) bool { return !r.wellFormed() }):
		charge.Flag = "its price, node count or share of the nodes makes no sense"
	case cost == MaxCost:
		charge.Flag = "the cost is too large to be real"
	default:
		charge.Cost = cost
	}
	return charge
}

func unpriced(u Usage, why string) Charge {
	return Charge{Payer: payerUntilShown(u), Rule: RuleUnpriced, Flag: why}
}

// payerUntilShown keeps a lost attempt off the project until it is shown to have lasted.
func payerUntilShown(u Usage) Payer {
	if u.Outcome.Lost() {
		return Institution
	}
	return Project
}
