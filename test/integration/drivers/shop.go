// Runs parameterised statements through lib/pq, and prints all that comes back.
// Usage: shop CONNINFO ROUNDS. What the conninfo lacks comes from libpq's variables.
package main

import (
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"github.com/lib/pq"
)

type runner interface {
	Query(query string, args ...any) (*sql.Rows, error)
	Exec(query string, args ...any) (sql.Result, error)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// refused prints the server's error, if there is one.
func refused(err error) bool {
	var fields *pq.Error
	if errors.As(err, &fields) {
		fmt.Printf("%#v\n", *fields)
		return true
	}
	check(err)
	return false
}

func query(on runner, text string, args ...any) {
	rows, err := on.Query(text, args...)
	if refused(err) {
		return
	}
	columns, err := rows.ColumnTypes()
	check(err)
	for rows.Next() {
		values := make([]any, len(columns))
		for i := range values {
			values[i] = new(any)
		}
		check(rows.Scan(values...))
		for i, column := range columns {
			fmt.Printf("%s %s %v; ", column.Name(), column.DatabaseTypeName(), *values[i].(*any))
		}
		fmt.Println()
	}
	refused(rows.Err())
}

func exec(on runner, text string, args ...any) {
	if result, err := on.Exec(text, args...); !refused(err) {
		fmt.Println(result.RowsAffected())
	}
}

func main() {
	db, err := sql.Open("postgres", os.Args[1])
	check(err)
	rounds, err := strconv.Atoi(os.Args[2])
	check(err)

	for n := 1; n <= rounds; n++ {
		exec(db, "insert into items values ($1, $2, $3, $4, $5)", n, fmt.Sprint("it's ", n), []byte{0, byte(n)},
			time.Unix(int64(n), 0).UTC(), pq.Array([]int{n, -n}))
		query(db, "select * from items where id between $1 and $2 order by id", n-1, n)
		query(db, "select count(*) from items where id < "+strconv.Itoa(n))
		exec(db, "insert into items (id, name) values ($1, $2)", n, nil)

		tx, err := db.Begin()
		check(err)
		query(tx, "update items set name = name || $1 where id = $2 returning name", "!", n)
		check(tx.Commit())
	}
	query(db, "select * from items where id between $1 and $2 order by id", "one", 2)
	query(db, "select nothing from items where id = $1", 1)
	check(db.Close())
}
