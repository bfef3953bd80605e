// Post one call's usage to `lanemeter serve`, with retries that cannot count it twice.
package main

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"time"
)

// Response is all that lanemeter needs of a provider's body, so no text leaves the gateway.
type Response struct {
	ID          string          `json:"id,omitempty"`
	Model       string          `json:"model,omitempty"`
	ServiceTier string          `json:"service_tier,omitempty"`
	Usage       json.RawMessage `json:"usage,omitempty"` // verbatim: a float64 would round a charge
}

type Event struct {
	ID       string    `json:"id"`
	Time     time.Time `json:"time"`
	Route    string    `json:"route"`
	Tenant   string    `json:"tenant,omitempty"`
	Response Response  `json:"response"`
}

var client = &http.Client{Timeout: 30 * time.Second}

// report sends the same bytes on every attempt. The ledger keeps one call for each id and time.
func report(url string, events []Event) error {
	body, err := json.Marshal(events)
	if err != nil {
		return err
	}
	for pause := 250 * time.Millisecond; ; pause *= 2 {
		retry, err := post(url, body, len(events))
		if !retry || pause > time.Minute {
			return err
		}
		log.Printf("trying again in %v: %v", pause, err)
		time.Sleep(pause)
	}
}

func post(url string, body []byte, count int) (retry bool, err error) {
	request, err := http.NewRequest("POST", strings.TrimRight(url, "/")+"/v1/events", bytes.NewReader(body))
	if err != nil {
		return false, err
	}
	request.Header.Set("Content-Type", "application/json")
	if token := os.Getenv("LANEMETER_TOKEN"); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := client.Do(request)
	if err != nil {
		return true, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err != nil {
		return true, err
	}
	var receipt struct{ Accepted int }
	if json.Unmarshal(reply, &receipt) == nil && receipt.Accepted == count {
		return false, nil
	}
	// The reply names the events that were rejected, which would be rejected again.
	return response.StatusCode == 429 || response.StatusCode >= 500, fmt.Errorf("%s: %s", response.Status, reply)
}

func main() {
	upstreamBody := `{"id": "chatcmpl-1", "model": "gpt-4o", "choices": [{"message": {"content": "Hello"}}],
		"usage": {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 900}}}`

	// Set the id and the time once, when the call is made.
	event := Event{ID: rand.Text(), Time: time.Now(), Route: "openai", Tenant: "acme"}
	if err := json.Unmarshal([]byte(upstreamBody), &event.Response); err != nil {
		log.Fatal(err)
	}
	// A gateway does this in a goroutine that gathers events from a channel, off the request's path.
	if err := report(cmp.Or(os.Getenv("LANEMETER_URL"), "http://127.0.0.1:8321"), []Event{event}); err != nil {
		log.Fatal(err)
	}
	fmt.Println("stored", event.ID)
}
