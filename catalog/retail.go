package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sethvargo/go-retry"
	"github.com/shopspring/decimal"
)

// RetailURL is the address of Azure's Retail Prices API.
const RetailURL = "https://prices.azure.com/api/retail/prices"

const maxRetailPages = 100

type retailPage struct {
	Items        []retailItem
	NextPageLink string
}

type retailItem struct {
	CurrencyCode, ArmRegionName, ArmSkuName              string
	MeterName, ProductName, SkuName, UnitOfMeasure, Type string
	RetailPrice                                          *float64
	EffectiveStartDate, EffectiveEndDate                 time.Time
}

// linuxHourly drops reservations, test subscriptions, Windows, Cloud Services and the old low-priority tier.
func (i retailItem) linuxHourly() bool {
	return i.Type == "Consumption" && i.UnitOfMeasure == "1 Hour" && i.RetailPrice != nil &&
		!strings.HasSuffix(i.ProductName, " Windows") && !strings.HasSuffix(i.MeterName, " Low Priority") &&
		!strings.Contains(strings.ReplaceAll(i.ProductName, " ", ""), "CloudServices")
}

// readRetailPages takes one page, several in a row, or a list of pages or of items.
func (s *Site) readRetailPages(text io.Reader) ([]Quote, error) {
	type pageOrItem struct {
		retailPage
		retailItem
	}
	var items []retailItem
	for decoder := json.NewDecoder(text); decoder.More(); {
		var value json.RawMessage
		var parts []pageOrItem
		err := decoder.Decode(&value)
		if err == nil && value[0] != '[' {
			value = slices.Concat([]byte("["), value, []byte("]"))
		}
		if err = cmp.Or(err, json.Unmarshal(value, &parts)); err != nil {
			return nil, fmt.Errorf("it is not a reply of the Retail Prices API (%w): save the reply whole, or use `reprise prices fetch`", err)
		}
		for _, part := range parts {
			items = append(append(items, part.Items...), part.retailItem)
		}
	}
	return s.retailQuotes(items, s.Region, time.Now())
}

func (s *Site) retailQuotes(items []retailItem, region string, now time.Time) (quotes []Quote, err error) {
	chosen := region != ""
	for _, item := range items {
		sizes := s.findSizes(item.ArmSkuName)
		ended := !item.EffectiveEndDate.IsZero() && item.EffectiveEndDate.Before(now)
		if !item.linuxHourly() || len(sizes) != 1 || ended || chosen && !strings.EqualFold(item.ArmRegionName, region) {
			continue
		}
		if region = cmp.Or(region, item.ArmRegionName); !strings.EqualFold(item.ArmRegionName, region) {
			return nil, fmt.Errorf("it has prices for both %.40q and %.40q: set `region` in the site file", region, item.ArmRegionName)
		}
		quote := Quote{Size: sizes[0].Name, Tier: Paygo, Currency: item.CurrencyCode, From: item.EffectiveStartDate.UTC()}
		if strings.HasSuffix(item.SkuName, " Spot") {
			quote.Tier = Spot
		}
		if quote.Hourly, err = MoneyOf(decimal.NewFromFloat(*item.RetailPrice)); err != nil {
			return nil, err
		}
		quotes = append(quotes, quote)
	}
	slices.SortFunc(quotes, func(a, b Quote) int {
		return cmp.Or(cmp.Compare(a.Size, b.Size), cmp.Compare(a.Tier, b.Tier), a.From.Compare(b.From))
	})
	return slices.Compact(quotes), nil
}

// FetchPrices asks the Retail Prices API at an address for the site's sizes, in its currency.
func (s *Site) FetchPrices(ctx context.Context, address, region string) ([]Quote, error) {
	var items []retailItem
	quoted := strings.NewReplacer("'", "''")
	for _, size := range s.sizes {
		query := url.Values{
			"api-version": {"2023-01-01-preview"}, "currencyCode": {"'" + s.Currency + "'"},
			"$filter": {fmt.Sprintf("armRegionName eq '%s' and armSkuName eq '%s' and priceType eq 'Consumption'",
				quoted.Replace(strings.ToLower(region)), quoted.Replace(size.VM))},
		}
		found, err := fetchPages(ctx, address+"?"+strings.ReplaceAll(query.Encode(), "+", "%20"))
		if err != nil {
			return nil, fmt.Errorf("cannot fetch the price of %s: %w; try again later", size.VM, err)
		}
		items = append(items, found...)
	}
	quotes, err := s.retailQuotes(items, region, time.Now())
	if err == nil && len(quotes) == 0 {
		err = fmt.Errorf("there is no price for any of the site's sizes in %.40q: write the region as Azure does, such as uksouth", region)
	}
	return quotes, err
}

func fetchPages(ctx context.Context, link string) (items []retailItem, err error) {
	first, err := url.Parse(link)
	if err != nil {
		return nil, err
	}
	for range maxRetailPages {
		page, err := retry.DoValue(ctx, retry.WithMaxRetries(6, retry.NewExponential(500*time.Millisecond)),
			func(ctx context.Context) (retailPage, error) { return fetchPage(ctx, link) })
		if items, link = append(items, page.Items...), page.NextPageLink; err != nil || link == "" {
			return items, err
		}
		if next, err := url.Parse(link); err != nil || next.Scheme != first.Scheme || next.Hostname() != first.Hostname() {
			return nil, errors.New("the next page is on another host")
		}
	}
	return nil, fmt.Errorf("the reply goes on past %d pages", maxRetailPages)
}

func fetchPage(ctx context.Context, link string) (page retailPage, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, link, nil)
	if err != nil {
		return page, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return page, errors.Unwrap(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		if err = fmt.Errorf("the answer is %s", response.Status); response.StatusCode == http.StatusTooManyRequests || response.StatusCode >= 500 {
			err = retry.RetryableError(err)
		}
		return page, err
	}
	err = json.NewDecoder(io.LimitReader(response.Body, 16<<20)).Decode(&page)
	return page, err
}
