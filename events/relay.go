package events

import "errors"

// Pack gives an event's NATS subject and body, so that it can be relayed by other means.
func Pack(e Event) (natsSubject string, body []byte, err error) {
	message, err := encode(e)
	if err != nil {
		return "", nil, err
	}
	return message.Subject, message.Data, nil
}

// Unpack reads a relayed event. The subject says who sent it, so the relay must be trusted.
func Unpack(natsSubject string, body []byte) (Event, error) { return decode(natsSubject, body) }

// IsPermanent reports whether handling the event again cannot mend the error.
func IsPermanent(err error) bool {
	_, is := errors.AsType[permanent](err)
	return is
}
