// This program sends the records on standard input as one batch. generate.py runs it, and
// describes the input. The arguments are the library, the broker's address, the topic and the codec.
package main

import (
	"context"
	"encoding/base64"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"
)

const maxBytes = 16 << 20

func main() {
	library, address, topic, codec := os.Args[1], os.Args[2], os.Args[3], os.Args[4]
	records := readRecords(topic)
	if library == "sarama" {
		sendWithSarama(address, codec, records)
	} else {
		sendWithFranz(address, codec, records)
	}
}

func readRecords(topic string) []*kgo.Record {
	var records []*kgo.Record
	for line := range strings.Lines(string(must(io.ReadAll(os.Stdin)))) {
		words := strings.Fields(line)
		records = append(records, &kgo.Record{
			Topic:     topic,
			Timestamp: time.UnixMilli(must(strconv.ParseInt(words[0], 10, 64))),
			Key:       []byte(words[1]),
			Value:     must(base64.StdEncoding.DecodeString(words[2])),
			Headers:   []kgo.RecordHeader{{Key: words[3], Value: []byte(words[4])}},
		})
	}
	return records
}

func sendWithFranz(address, codec string, records []*kgo.Record) {
	codecs := map[string]kgo.CompressionCodec{
		"gzip":   kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		"zstd":   kgo.ZstdCompression(),
	}
	client := must(kgo.NewClient(
		kgo.SeedBrokers(address),
		kgo.ProducerBatchCompression(codecs[codec]),
		kgo.ProducerBatchMaxBytes(maxBytes),
		kgo.ManualFlushing(),
	))
	defer client.Close()
	for _, record := range records {
		client.Produce(context.Background(), record, func(_ *kgo.Record, err error) { check(err) })
	}
	check(client.Flush(context.Background()))
}

func sendWithSarama(address, codec string, records []*kgo.Record) {
	config := sarama.NewConfig()
	config.Version = sarama.MaxVersion
	check(config.Producer.Compression.UnmarshalText([]byte(codec)))
	config.Producer.MaxMessageBytes = maxBytes
	config.Producer.Flush.Messages = len(records)
	config.Producer.Flush.Frequency = 10 * time.Second
	config.Producer.Return.Successes = true
	producer := must(sarama.NewSyncProducer([]string{address}, config))
	defer producer.Close()
	var messages []*sarama.ProducerMessage
	for _, record := range records {
		header := record.Headers[0]
		messages = append(messages, &sarama.ProducerMessage{
			Topic:     record.Topic,
			Timestamp: record.Timestamp,
			Key:       sarama.ByteEncoder(record.Key),
			Value:     sarama.ByteEncoder(record.Value),
			Headers:   []sarama.RecordHeader{{Key: []byte(header.Key), Value: header.Value}},
		})
	}
	check(producer.SendMessages(messages))
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
