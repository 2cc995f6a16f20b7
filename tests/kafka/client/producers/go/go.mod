module producers

go 1.27

require (
	github.com/IBM/sarama v1.63.0
	github.com/twmb/franz-go v1.22.6
)
