package health

import "slices"

// trial is one pair's tests, from the side of one of its nodes.
type trial struct {
	peer    string
	verdict Verdict
	results []Result
}

// links holds each node's trials, oldest first.
type links map[string][]trial

func (l links) add(p Pair, results []Result) {
	verdict := Worst(results).Verdict
	l[p.Server] = append(l[p.Server], trial{p.Client, verdict, results})
	l[p.Client] = append(l[p.Client], trial{p.Server, verdict, results})
}

// sound returns the nodes whose links are proven, each with its proof. Where
// no pair meets the floor, those that nearly do are the best that there are.
func (l links) sound() map[string]trial {
	proven := map[string]trial{}
	for _, bar := range []Verdict{OK, Warn} {
		for node, trials := range l {
			if i := slices.IndexFunc(trials, func(t trial) bool { return t.verdict == bar }); i >= 0 {
				proven[node] = trials[i]
			}
		}
		if len(proven) > 0 {
			break
		}
	}
	return proven
}

// settled reports whether a node has done equally badly twice, the last time with a sound partner.
func (l links) settled(node string, sound map[string]trial) bool {
	trials := l[node]
	if len(trials) < 2 {
		return false
	}
	last := trials[len(trials)-1]
	_, fair := sound[last.peer]
	return fair && slices.ContainsFunc(trials[:len(trials)-1], func(t trial) bool { return t.verdict == last.verdict })
}

// next pairs the nodes that are still in doubt: with sound ones while those last,
// then with each other. No two meet twice.
func (l links) next(nodes []string, round int) (pairs []Pair) {
	sound := l.sound()
	var doubtful, proven []string
	for _, node := range nodes {
		if _, is := sound[node]; is {
			proven = append(proven, node)
		} else if !l.settled(node, sound) {
			doubtful = append(doubtful, node)
		}
	}
	// Whoever sat out goes first.
	slices.SortStableFunc(doubtful, func(a, b string) int { return len(l[a]) - len(l[b]) })
	for len(doubtful) > 0 {
		node := doubtful[0]
		doubtful = doubtful[1:]
		for _, partners := range []*[]string{&proven, &doubtful} {
			i := slices.IndexFunc(*partners, func(other string) bool {
				return !slices.ContainsFunc(l[node], func(t trial) bool { return t.peer == other })
			})
			if i >= 0 {
				// The one in doubt serves: if it is dead, its client is soon told.
				pairs = append(pairs, Pair{round, node, (*partners)[i]})
				*partners = slices.Delete(*partners, i, i+1)
				break
			}
		}
	}
	return pairs
}

// resultsOf returns the figures that speak for a node. A bad pair blames neither side by itself.
func (l links) resultsOf(node string, sound map[string]trial) []Result {
	if len(l[node]) == 0 {
		return []Result{Undecided(Perftest, "there was no idle node of its size to pair it with")}
	}
	t, proven := sound[node]
	if !proven {
		t = l[node][len(l[node])-1]
	}
	results := slices.Clone(t.results)
	for i := range results {
		r := &results[i]
		if r.Peer = t.peer; r.Verdict == Fail && !l.settled(node, sound) {
			r.Verdict = Unknown
			r.Reason += ", and no third node showed which of the pair is at fault"
		}
	}
	return results
}
