// Package account looks users up as the system does. A static binary's os/user
// reads only /etc/passwd, and a cluster's users are usually in LDAP.
package account

import (
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Account is a Unix user.
type Account struct {
	Name   string
	Groups []uint32
}

// keepFor spares the directory a question for each request, yet soon shows a change.
const keepFor = time.Minute

type entry struct {
	read    time.Time
	account func() Account
}

var (
	mutex sync.Mutex
	known = map[int]entry{}
)

// Lookup gives a user that the system does not know their number as a name, and no groups.
func Lookup(uid int) Account {
	mutex.Lock()
	e := known[uid]
	if time.Since(e.read) > keepFor {
		e = entry{time.Now(), sync.OnceValue(func() Account { return read(uid) })}
		known[uid] = e
	}
	mutex.Unlock()
	return e.account()
}

func read(uid int) Account {
	account := Account{Name: strconv.Itoa(uid)}
	line, err := exec.Command("getent", "passwd", account.Name).Output()
	if err != nil {
		return account
	}
	account.Name, _, _ = strings.Cut(string(line), ":")
	groups, _ := exec.Command("id", "-G", "--", account.Name).Output()
	for group := range strings.FieldsSeq(string(groups)) {
		if id, err := strconv.ParseUint(group, 10, 32); err == nil {
			account.Groups = append(account.Groups, uint32(id))
		}
	}
	return account
}
